"""Finite mixtures: one EM driver, and the families of classes that it fits."""

import numpy as np

from duckclust import plot


def test_the_classes_equations_are_drawn_as_clusters_are(wages):
    terms = wages.sql("FROM regress_mixture('wages', 'log_wage', ['education'], 2, ['experience'])").df()
    [panel] = plot.coefficients(terms).axes
    drawn = [line.get_xdata()[0] for line in panel.lines[1:]]
    np.testing.assert_allclose(drawn, terms.estimate[terms.term == "education"])


def test_a_scatter_marks_the_means_of_gaussians(wages):
    call = "gaussian_mixture('wages', 2, ['experience', 'log_wage']"
    centers = wages.sql(f"FROM {call}, output := 'centers')").df()
    [panel] = plot.scatter(wages.sql(f"FROM {call})"), "experience", "log_wage", centers=centers).axes
    np.testing.assert_allclose(np.ravel([line.get_xydata() for line in panel.lines[:2]]), centers.center)

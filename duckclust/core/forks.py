"""A forked child has one thread, and would wait for ever on a lock that another held in its parent."""

import os
from collections.abc import Callable
from typing import Any


def wait_for(lock: Any) -> None:
    """Fork only while no other thread holds this lock. Locks are taken in the reverse order of these calls."""
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(before=lock.acquire, after_in_parent=lock.release, after_in_child=lock.release)


def in_child(renew: Callable[[], None]) -> None:
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=renew)

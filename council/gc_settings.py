"""Garbage collector settings, for processes that run only Council."""

import atexit
import gc


def relax_gc() -> None:
    """Collect rarely and not at exit.

    Modules and replayed state produce little garbage, yet scanning them takes a fifth of a run.
    """
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)

"""Last work of a process."""

import atexit
import os
import sys
from collections.abc import Callable


def at_exit(function: Callable[[], object], priority: int = 0) -> None:
    """Like `atexit.register`, and also in the children that `multiprocessing` forks.

    Those skip `atexit`. There, a higher priority runs earlier.
    """

    def in_child() -> None:
        if util := sys.modules.get("multiprocessing.util"):
            util.register_after_fork(function, finalize)

    def finalize(_: object) -> None:
        sys.modules["multiprocessing.util"].Finalize(None, function, exitpriority=priority)

    atexit.register(function)
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=in_child)
    if (util := sys.modules.get("multiprocessing.util")) and util.process.parent_process():
        finalize(None)  # first imported in the child

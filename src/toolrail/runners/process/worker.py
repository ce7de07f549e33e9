"""A worker process, as its engine sees it.

It is a fresh interpreter, but not one of `multiprocessing`, which would import the main script
into every worker whether or not a tool needs it.
"""

import os
import signal
import subprocess
import sys
import threading
from contextlib import suppress
from typing import Any

from toolrail.core.tasks import Signal
from toolrail.runners.base import Interrupted
from toolrail.runners.process import messages

_CHILD = (
    "import sys; sys.path[:] = sys.argv[1:]; "
    "from toolrail.runners.process.child import Child; Child().serve()"
)
# A worker that is stopped, or deep in C code, cannot notice that its engine has died. So each has
# a small companion, which waits for the end of a pipe that only the engine holds open.
_WATCHDOG = """
import os, sys
os.read(0, 1)
try: getattr(os, "killpg", os.kill)(int(sys.argv[1]), 9)
except OSError: pass
"""
_KILL = getattr(signal, "SIGKILL", signal.SIGTERM)
_signal_group = getattr(os, "killpg", os.kill)


class Worker:
    """`send`, `receive` and `reap` block, so they belong on a thread."""

    def __init__(self) -> None:
        self.loaded: set[str] = set()
        """The tools that it has imported."""
        self.killed = False
        self.reaped = Signal()
        self._lock = threading.Lock()
        self._process = _python("-u", "-c", _CHILD, *map(str, sys.path), stdout=subprocess.PIPE)
        self._family = [self._process]
        try:
            self._family.append(_python("-I", "-S", "-c", _WATCHDOG, str(self._process.pid)))
        except OSError:
            self.reap()
            raise

    def send(self, message: object) -> None:
        try:
            messages.send(self._process.stdin, message)
        except (OSError, ValueError):
            raise self._lost() from None

    def receive(self) -> object:
        try:
            return messages.receive(self._process.stdout)
        except (EOFError, OSError, ValueError):
            raise self._lost() from None

    def signal(self, number: int) -> None:
        """Signal the worker and whatever its tools have started."""
        # Never once it is killed: after reaping, its id may be another process's.
        with self._lock, suppress(ProcessLookupError, PermissionError):
            if not self.killed:
                self.killed = number == _KILL
                _signal_group(self._process.pid, number)

    def kill(self) -> None:
        self.signal(_KILL)

    def reap(self) -> None:
        self.kill()
        for process in reversed(self._family):
            process.kill()
            process.wait()
        self._close_pipes()
        self.reaped.set()

    def disown(self) -> None:
        """After a fork, the worker is still the parent's."""
        self.killed, self._lock = True, threading.Lock()
        for process in self._family:
            process.returncode = 0
        self._close_pipes()

    def _close_pipes(self) -> None:
        for process in self._family:
            for pipe in filter(None, (process.stdin, process.stdout)):
                pipe.raw.close()  # beneath the buffer, which would take a lock and flush

    def _lost(self) -> Interrupted:
        self.reap()
        code = self._process.returncode
        how = f"exit status {code}" if code >= 0 else f"signal {-code} ({signal.strsignal(-code)})"
        return Interrupted(f"The worker process ended with {how}.")


def _python(*arguments: str, stdout: int = subprocess.DEVNULL) -> Any:
    # In a session of its own, it leads a group that can be signalled whole, and misses Ctrl-C.
    command = [sys.executable, *arguments]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=stdout, start_new_session=True)

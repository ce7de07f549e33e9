"""`toolrail serve` and `toolrail worker` as processes that can be killed, frozen and restarted."""

import json
import os
import signal
import subprocess
import sys
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

READY = ("listening", "working")


class Program:
    """Use as a context manager. What it prints goes to `log`."""

    def __init__(self, arguments: list[str], log: Path, variables: Mapping[str, str] = {}) -> None:
        self._command = [sys.executable, "-m", "toolrail.cli", *map(str, arguments)]
        self._variables = {**os.environ, **variables}
        self.log = log
        self.process: subprocess.Popen[bytes] | None = None

    def __enter__(self) -> Self:
        self.launch()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def launch(self) -> None:
        with self.log.open("ab") as output:
            self._offset = output.tell()
            self.process = subprocess.Popen(
                self._command,
                cwd=self.log.parent,
                env=self._variables,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
            )

    def wait(self, *messages: str) -> dict[str, Any]:
        """Until it logs one of the messages, or else that it is ready. Returns that line."""
        assert self.process
        end = time.monotonic() + 90
        while True:
            has_ended = self.process.poll() is not None or time.monotonic() > end
            text = self.log.read_bytes()[self._offset :].decode(errors="replace")
            for line in text.split("\n")[:-1]:
                if line.startswith("{") and (found := json.loads(line))["message"] in (
                    messages or READY
                ):
                    return found
            if has_ended:
                raise RuntimeError(f"{self._command[3]} did not start: {text}")
            time.sleep(0.02)

    def start(self) -> None:
        self.launch()
        self.wait()

    def stop(self) -> None:
        """A crash."""
        if self.process:
            self.process.kill()
            self.process.wait()
            self.process = None

    def send(self, number: signal.Signals) -> None:
        assert self.process
        self.process.send_signal(number)

"""Keeps a suite's runs in a folder: the finished ones, and what an interrupted one has done."""

import hashlib
import json
import os
import re
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

from toolrail.evals.report import Report
from toolrail.evals.scoring import Outcome

RUNS_KEPT = 200
"""For each suite and model."""


class History:
    def __init__(self, folder: str | os.PathLike[str], suite: str, model: str | None) -> None:
        self.folder = Path(folder) / _file_name(suite) / _file_name(model or "offline")
        self.folder.mkdir(parents=True, exist_ok=True)
        self._unfinished = self.folder / "unfinished.jsonl"

    def latest(self) -> Report | None:
        runs = self._runs()
        return Report.load(runs[-1]) if runs else None

    def unfinished(self) -> dict[str, Outcome]:
        """By the key under which each was noted."""
        done = {}
        with suppress(FileNotFoundError):
            for line in self._unfinished.read_bytes().splitlines():
                with suppress(ValueError):  # the run was killed as it wrote this line
                    key, outcome = json.loads(line)
                    done[key] = Outcome(**outcome)
        return done

    def note(self, key: str, outcome: Outcome) -> None:
        line = f"\n{json.dumps([key, vars(outcome)])}".encode()
        with self._unfinished.open("ab", buffering=0) as file:
            file.write(line)

    def forget_unfinished(self) -> None:
        self._unfinished.unlink(missing_ok=True)

    def keep(self, report: Report) -> None:
        stamp = datetime.fromtimestamp(report.at, UTC).strftime("%Y%m%dT%H%M%S.%f")
        partial = self.folder / f"{stamp}.{os.getpid()}.partial"
        partial.write_text(report.to_json(), encoding="utf-8")
        partial.replace(self.folder / f"{stamp}.json")
        self.forget_unfinished()
        for old in self._runs()[:-RUNS_KEPT]:
            old.unlink(missing_ok=True)

    def _runs(self) -> list[Path]:
        return sorted(self.folder.glob("[0-9]*T[0-9]*.json"))


def _file_name(name: str) -> str:
    plain = re.sub(r"[^\w-]+", "-", name)[:60]
    if plain == name:
        return name
    return f"{plain}-{hashlib.sha256(ascii(name).encode()).hexdigest()[:8]}"

"""Prints the table of docs/frameworks.md, and exits 1 if anything is unsafe with toolrail.

python -m benchmarks.gauntlet [FRAMEWORK...]
"""

import asyncio
import logging
import sys
from importlib.metadata import version

from benchmarks.gauntlet import drivers
from benchmarks.gauntlet.scenarios import SCENARIOS, verdict

SAFE = "safe"


async def outcome(title: str, framework: str, guarded: bool) -> str:
    plain, streamed = [await verdict(title, framework, guarded, s) or SAFE for s in (False, True)]
    return plain if plain == streamed else f"{plain}; streamed: {streamed}"


async def main(frameworks: list[str]) -> str | None:
    if unknown := set(frameworks) - drivers.FRAMEWORKS.keys():
        return f"There is no {', '.join(unknown)}. Choose from: {', '.join(drivers.FRAMEWORKS)}."
    names = [drivers.FRAMEWORKS[framework] for framework in frameworks]
    print(f"| Scenario | {' | '.join(names)} | With toolrail |")
    print("| --- " * (len(names) + 2) + "|")
    unsafe = []
    for title in SCENARIOS:
        alone = [await outcome(title, framework, False) for framework in frameworks]
        guarded = [await outcome(title, framework, True) for framework in frameworks]
        faults = [f"{n}: {each}" for n, each in zip(names, guarded, strict=True) if each != SAFE]
        unsafe += [title] * bool(faults)
        print(
            f"| {title} | {' | '.join(alone)} | {', '.join(faults) or 'safe in all'} |", flush=True
        )
    used = [name for framework in frameworks for name in drivers.load(framework).DISTRIBUTIONS]
    print(f"\nVersions: {', '.join(f'{name} {version(name)}' for name in used)}.")
    return f"Not safe with toolrail: {'; '.join(unsafe)}." if unsafe else None


if __name__ == "__main__":
    logging.disable()  # the scenarios' failures are meant
    sys.exit(asyncio.run(main(sys.argv[1:] or list(drivers.FRAMEWORKS))))

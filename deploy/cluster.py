"""Two gateways and two workers on throwaway PostgreSQL, Redis and Temporal, until Ctrl-C.

make cluster [SOURCE=tools.py]
"""

import signal
import sys
from contextlib import suppress
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from benchmarks.payments.fleet import fleet
from tests import postgres, redis_server, temporal_server

EXAMPLE = Path(__file__).with_name("tools.py")


def main(source: Path) -> str | None:
    reasons = [each.why_unavailable() for each in (postgres, redis_server, temporal_server)]
    if any(reasons):
        return f"{'; '.join(filter(None, reasons))}. See docs/deployment.md."
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with (
            suppress(KeyboardInterrupt),
            fleet(source, gateways=2, workers=2, fsync=False) as running,
        ):
            for name, value in running.variables.items():
                print(f"export {name}='{value}'")
            for number, url in enumerate(running.gateways, 1):
                print(f"export GATEWAY_{number}={url}")
            print(f"# Logs are in {running.workers[0].log.parent}.")
            print("# Ctrl-C stops it all, and deletes its data.", flush=True)
            signal.pause()
    except RuntimeError as error:
        return str(error)
    return None


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]) if sys.argv[1:] else EXAMPLE))

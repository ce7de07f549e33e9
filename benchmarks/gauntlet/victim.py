"""A process that is killed as soon as it has paid a refund."""

import asyncio
import sys
from pathlib import Path

from benchmarks.gauntlet.shop import Shop
from benchmarks.gauntlet.stage import Stage


async def main(framework: str, guarded: str, url: str, folder: str) -> None:
    shop = Shop(Path(folder))
    shop.after_paying = "death"
    stage = Stage(framework, guarded == "True", False, Path(folder))
    async with stage.app(url, shop, atomic=False) as app:
        await app.ask("Refund it.")


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))

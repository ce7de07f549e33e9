"""One framework, one shop and one scripted model: what a scenario acts on."""

import json
import tempfile
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path

from benchmarks.gauntlet import drivers
from benchmarks.gauntlet.shop import Shop
from toolrail import Engine
from toolrail.testing import LoopbackProvider, ScriptedTurn

DONE = "Done."


@dataclass
class Stage:
    framework: str
    guarded: bool
    """With toolrail."""
    stream: bool
    folder: Path

    @asynccontextmanager
    async def app(self, url: str, shop: Shop, atomic: bool) -> AsyncIterator[drivers.Driver]:
        kind = drivers.load(self.framework)
        engine, functions = None, shop.functions()
        if self.guarded:
            engine, functions = Engine(kind.wrap(functions, **shop.options()), shop.store), []
        app = kind(url, engine, functions, self.stream, atomic)
        try:
            yield app
        finally:
            await app.aclose()
            if engine:
                await engine.aclose()


@dataclass
class Scene:
    stage: Stage
    app: drivers.Driver
    shop: Shop
    provider: LoopbackProvider

    def script(self, *turns: ScriptedTurn) -> None:
        """The model goes by the request alone, so that a resumed run finds it where it was."""

        def reply(request):
            roles = [message["role"] for message in request.messages]
            made = roles[len(roles) - roles[::-1].index("user") :].count("assistant")
            return turns[made] if made < len(turns) else DONE

        self.provider.script(reply)

    @property
    def sent(self) -> str:
        """The last request to the model."""
        return json.dumps(self.provider.requests[-1].body)


@asynccontextmanager
async def scene(framework: str, guarded: bool, stream: bool, atomic: bool) -> AsyncIterator[Scene]:
    with tempfile.TemporaryDirectory() as folder, LoopbackProvider() as provider:
        stage, shop = Stage(framework, guarded, stream, Path(folder)), Shop(Path(folder))
        async with stage.app(provider.base_url(), shop, atomic) as app:
            yield Scene(stage, app, shop, provider)

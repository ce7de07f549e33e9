"""A gateway whose records and inbox hold markup wherever a model, tool or user has a say."""

import re
from html.parser import HTMLParser
from typing import Literal

from tests.support import said
from toolrail import Caller, Engine, ToolError, run_plan, tool
from toolrail.policies import Approval, Breaker, Cost, Retry, Undo
from toolrail.routing import Routing
from toolrail.testing import ScriptedTurn

MARKUP = "\"'></title></pre><img src=x onerror=alert(1)><script>alert(2)</script>{{7*7}}"
PLAN = [
    {"id": "step_a", "tool": "echo", "args": {"text": "Oslo"}},
    {"id": "step_b", "tool": "flaky", "args": {"city": "{step_a.said}"}},
]


class Desk:
    def __init__(self):
        self.paid = []
        self.tries = 0
        self.may_undo = False

    def engine(self, store, **options):
        def unbook(args, value):
            if not self.may_undo:
                raise ToolError("Not now.")

        @tool(policies=[Undo(unbook)])
        async def book(what: str) -> str:
            if what == "car":
                raise ToolError("No cars are left.")
            return what

        tools = [self.echo, self.old_echo, self.flaky, self.down, self.refund, self.ship, book]
        routing = Routing(above=3, most=3, pinned=["run_plan"])
        return Engine([*tools, run_plan], store, routing=routing, **options)

    @tool(effect="read", version="2.0.0", policies=[Cost(0.5)])
    async def echo(self, text: str, tone: Literal["soft", "loud"] = "soft") -> dict:
        """Say it back."""
        if text.startswith("raise"):
            raise ValueError(text)
        return {"said": text}

    @tool(effect="read", name="echo", version="1.0.0")
    async def old_echo(self, text: str) -> str:
        return text

    @tool(effect="read", policies=[Retry(attempts=2, delay=0)])
    async def flaky(self, city: str) -> dict:
        """The weather in a city."""
        self.tries += 1
        if self.tries == 1:
            raise ConnectionError
        return {"degrees": 21.5}

    @tool(effect="read", policies=[Retry(attempts=1), Breaker(failures=1, reset=3600)])
    async def down(self) -> None:
        raise ConnectionError

    @tool(policies=[Approval()])
    async def refund(self, amount: int, note: str = "") -> str:
        self.paid.append(amount)
        return "refunded"

    @tool(effect="write")
    async def ship(self, order: str) -> str:
        raise ConnectionError


class Site:
    """`client` has no token of its own: it is signed in by its cookie."""

    def __init__(self, client, desk):
        self.client, self.desk, self.engine = client, desk, client.engine
        self.url = f"{client.base_url}/dashboard/"

    @property
    def paths(self):
        return [*self.paths_with_markup, "canaries", "evals"]

    @property
    def paths_with_markup(self):
        return ["", "tool?name=echo", f"trace?id={self.trace_id}", "search", "inbox"]

    async def fill(self):
        engine = self.engine
        self.session = session = engine.session(f"chat {MARKUP}", Caller(f"user {MARKUP}"))
        with session.trace(f"weather {MARKUP}", model=MARKUP) as run:
            (await session.select("The weather in a city")).schemas("openai-chat")
            first = ScriptedTurn(
                ("echo", {"text": MARKUP}, MARKUP),
                ("echo", {"text": "x", "tone": MARKUP}),
                ("echo", {"text": f"raise {MARKUP}"}),
                (MARKUP, {MARKUP: 1}),
                ("echo", "{'text': 'mended',}"),
                reasoning=MARKUP,
            )
            await session.respond(first.body())
            await session.respond(said(("run_plan", {"steps": PLAN})))
            run.turn("", logprobs=[(MARKUP, -2.0)], error=MARKUP)
            run.end(f"\N{SUN WITH FACE} It is 21.5 degrees, and 87 tomorrow. {MARKUP}")
        self.trace_id = run.id
        await engine.call("echo@1.0.0", {"text": "old"})
        await engine.call("down", {})
        await engine.call("ship", {"order": MARKUP})
        turn = await session.respond(said(("refund", {"amount": 500, "note": MARKUP})))
        self.approval_id = turn.pending[0].id
        engine.observer.flush()

    async def sign_in(self, token, **fields):
        return await self.client.post(f"{self.url}login", data={"token": token, **fields})

    async def get(self, path, **query):
        return await self.client.get(self.url + path, params=query or None)

    async def text(self, path, **query):
        response = await self.get(path, **query)
        assert response.status_code == 200, text_of(response)
        return text_of(response)

    async def proof(self):
        return re.search(r'name="proof" value="(\w+)"', (await self.get("inbox")).text)[1]

    async def post(self, path, **fields):
        form = {"proof": await self.proof(), **fields}
        return await self.client.post(self.url + path, data=form, follow_redirects=True)


def text_of(response):
    parts = []
    parser = HTMLParser()
    parser.handle_data = parts.append
    parser.feed(response.text)
    return " ".join("".join(parts).split())

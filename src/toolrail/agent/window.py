"""The part of a conversation that the model is still sent."""

from collections.abc import Iterable

from toolrail.agent.exchanges import Exchange, Kind, weigh
from toolrail.agent.layouts import ERROR, Layout
from toolrail.agent.shrinking import SHRUNK_CHARACTERS, Shrinker
from toolrail.core.result import Json
from toolrail.results.data import dump, parse

SETTLES_AT = 0.7
"""Of the room. Making more than is needed keeps the prompt cache warm for a while."""
RECENT = 0.25
"""The share of the room in which the latest results stay whole."""
LEAST_BYTES = 200
"""No round shrinks to less."""
KEY_RESULTS = 10
LEFT_OUT_LINES = 20


class Window:
    """It only grows until it is past its room, so the work for a round does not depend on age."""

    def __init__(self, layout: Layout, shrinker: Shrinker, exchanges: Iterable[Exchange]) -> None:
        self.layout = layout
        self.exchanges = list(exchanges)
        self.size = sum(exchange.size for exchange in self.exchanges)
        self.flatten()
        self.left_out: list[str] = []
        """A line for each of the last writes whose round has been dropped."""
        self.changed: dict[Exchange, None] = {}
        self.dropped: list[int] = []
        self._shrinker = shrinker
        self._lines: dict[Exchange, list[str]] = {}

    def add(self, kind: Kind, messages: list[Json]) -> None:
        number = self.exchanges[-1].number + 1 if self.exchanges else 0
        exchange = Exchange(kind, messages, weigh(messages), number)
        self.exchanges.append(exchange)
        self.changed[exchange] = None
        self.size += exchange.size
        self.messages += messages

    async def fit(self, room: int) -> None:
        """Get within `room` bytes, unless the latest prompt and what is fixed take more."""
        if self.size <= room:
            return
        old, goal = self._old(int(room * RECENT)), int(room * SETTLES_AT)
        await self._make_room(old, goal)
        if self.size > room:
            await self._make_room(self.exchanges[:-1], goal)
        if self.size > room and self.exchanges[-1].kind == "round":
            await self._squeeze(self.exchanges[-1], room)
        self.flatten()

    def flatten(self) -> None:
        self.messages = [message for each in self.exchanges for message in each.messages]

    def remove(self, going: list[Exchange], layout: Layout) -> None:
        """`layout` is theirs. Call `flatten` afterwards."""
        for exchange in going:
            self.size -= exchange.size
            self.dropped.append(exchange.number)
            self.changed.pop(exchange, None)
            self._lines.pop(exchange, None)
            # A model that forgot a write might make it again.
            for call, answer in exchange.parts(layout)[1] if exchange.kind == "round" else ():
                if self._shrinker.is_write(call):
                    line = self._shrinker.line(call, layout.text(answer))
                    self.left_out = [*self.left_out, line][-LEFT_OUT_LINES:]
        gone = set(going)
        self.exchanges = [exchange for exchange in self.exchanges if exchange not in gone]

    def key_results(self, since_prompt: bool = False) -> list[str]:
        """A line for each of the latest calls that succeeded, oldest first."""
        lines: list[str] = []
        for exchange in reversed(self.exchanges):
            if len(lines) >= KEY_RESULTS or (since_prompt and exchange.kind == "prompt"):
                break
            if exchange.kind == "round":
                if exchange not in self._lines:
                    pairs = exchange.parts(self.layout)[1][-KEY_RESULTS:]
                    texts = ((call, self.layout.text(answer)) for call, answer in pairs)
                    good = (pair for pair in texts if not pair[1].startswith(ERROR))
                    self._lines[exchange] = [self._shrinker.line(*pair) for pair in good]
                lines[:0] = self._lines[exchange]
        return lines[-KEY_RESULTS:]

    def _old(self, recent: int) -> list[Exchange]:
        end = len(self.exchanges) - 1
        recent -= self.exchanges[end].size
        while end > 0 and (recent := recent - self.exchanges[end - 1].size) > 0:
            end -= 1
        return self.exchanges[:end]

    async def _make_room(self, old: list[Exchange], goal: int) -> None:
        for exchange in old[self._bound_to_go(old, goal) :]:
            if self.size > goal and exchange.kind == "round" and not exchange.shrunk:
                await self._shrink(exchange, SHRUNK_CHARACTERS)
                exchange.shrunk = True
        if self.size > goal:
            self._drop(old, goal)

    def _bound_to_go(self, old: list[Exchange], goal: int) -> int:
        """How many of the oldest will be dropped however much the others shrink."""
        for position in reversed(range(len(old))):
            if (goal := goal - min(old[position].size, LEAST_BYTES)) < 0:
                return position
        return 0

    async def _shrink(self, exchange: Exchange, characters: int) -> None:
        layout = self.layout
        others, pairs = exchange.parts(layout)
        answers = [
            layout.with_text(
                answer, await self._shrinker.shrink(call, layout.text(answer), characters)
            )
            for call, answer in pairs
        ]
        if answers:
            exchange.messages = others + layout.join(answers)
            before, exchange.size = exchange.size, weigh(exchange.messages)
            self.size += exchange.size - before
            self.changed[exchange] = None

    async def _squeeze(self, latest: Exchange, room: int) -> None:
        """The model has yet to read these results, so they keep as much as will fit."""
        whole, pairs = latest.messages, latest.parts(self.layout)[1]
        characters = max((len(self.layout.text(answer)) for _, answer in pairs), default=0)
        while self.size > room and characters > SHRUNK_CHARACTERS:
            share = (room - self.size + latest.size) / latest.size
            characters = max(int(characters * share * 0.9), SHRUNK_CHARACTERS)
            latest.messages = whole
            await self._shrink(latest, characters)
        if self.size > room:
            self.remove([latest], self.layout)

    def _drop(self, old: list[Exchange], goal: int) -> None:
        """Oldest first. A prompt goes only with all that answered it, so a prompt always leads."""
        going: list[Exchange] = []
        opening: list[Exchange] = []
        size, is_old = self.size, set(old)
        for exchange in self.exchanges:
            if exchange.kind == "prompt" and size > goal:
                going += opening
                size -= sum(each.size for each in opening)
                opening = []
            if size <= goal or exchange not in is_old:
                break
            if exchange.kind == "round":
                going.append(exchange)
                size -= exchange.size
            elif exchange.kind != "system":
                opening.append(exchange)
        self.remove(going, self.layout)


def listed(heading: str, lines: list[str], layout: Layout, room: int) -> str:
    """As many of the last lines as fit in `room` bytes. Empty if none does."""
    room -= len(heading)
    kept: list[str] = []
    for line in map(layout.quoted, reversed(lines)):
        if (room := room - weigh(line) - 4) < 0:
            break
        kept.append(line)
    return "\n- ".join([heading, *reversed(kept)]) if kept else ""


def put_first(messages: list[Json], layout: Layout, text: str) -> None:
    """Into the first prompt, since a tool's words do not belong in the system's message."""
    for position, message in enumerate(messages):
        if message.get("role") == "user" and not layout.split(message)[0]:
            messages[position] = layout.with_words(message, before=text)
            return


def put_last(messages: list[Json], layout: Layout, label: str, text: str) -> None:
    """Into the last result, since some providers refuse a user message after one."""
    answers, rest = layout.split(messages[-1])
    if rest is None:
        content = layout.text(answers[-1])
        if content.startswith(ERROR):
            content = f"{content}\n{text}"
        else:
            content = dump({"result": parse(content), label: text})
        messages[-1:] = layout.join([*answers[:-1], layout.reworded(answers[-1], content)])
    elif rest.get("role") == "user":
        messages[-1] = layout.with_words(messages[-1], after=text)
    else:
        messages.append(layout.said("user", text))

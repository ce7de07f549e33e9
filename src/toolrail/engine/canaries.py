"""Which sessions get the canaries of an engine, and what operators can do about them."""

import asyncio
from collections.abc import Awaitable, Mapping
from functools import partial
from hashlib import blake2b
from typing import TYPE_CHECKING, Any

from toolrail.core.call import Call, Handler, Origin, Policy
from toolrail.core.errors import OperatorError
from toolrail.core.result import Result
from toolrail.core.tool import Tool, are_compatible
from toolrail.engine.bridge import sync_version
from toolrail.engine.observing import observe
from toolrail.observe.canary import decisions
from toolrail.observe.canary.decisions import Release
from toolrail.observe.canary.trial import Settings
from toolrail.observe.canary.watch import Watch
from toolrail.observe.tally import Key
from toolrail.policies.canary import Canary
from toolrail.store.base import READING, Transaction
from toolrail.store.records import CanaryState

if TYPE_CHECKING:
    from toolrail.engine.runtime import Runtime


class Canaries:
    """An engine has one only if it has a canary. Nothing starts before its first use."""

    def __init__(
        self, tools: Mapping[str, Mapping[str, Tool[..., Any]]], runtime: "Runtime"
    ) -> None:
        self._policies = {
            Key(name, version): policy
            for name, versions in tools.items()
            for version, tool in versions.items()
            for policy in tool.policies
            if isinstance(policy, Canary)
        }
        self.names = {key.tool for key in self._policies}
        self._keys = {name: [Key(name, version) for version in tools[name]] for name in self.names}
        self._runtime = runtime
        self._is_started = False
        self.watch = runtime.lasting(Watch, lambda: Watch(runtime.store, runtime.clock))

    def start(self) -> None:
        if not (self._is_started and self.watch.is_on):
            runtime = self._runtime
            observer = observe(runtime, None, False)
            if not self._is_started:
                runtime.on_close(self.watch.aclose)
            self._is_started = True
            self.watch.start(observer, self._trials)

    async def prepare(self) -> None:
        """Wait for the store's first answer, which `open_to` would block for."""
        self.start()
        if not self.watch.has_asked:
            await asyncio.to_thread(self.watch.wait)

    def read(self, tx: Transaction) -> None:
        """Inside a transaction nothing can be waited for, so what is unknown is read there."""
        self.start()
        for key in self._policies:
            if key not in self.watch.states:
                self.watch.states.setdefault(key, decisions.state_of(tx, key))

    def open_to(self, name: str, origin: Origin, is_shown: bool) -> list[str]:
        """The versions that it may be given, oldest first.

        Unless it `is_shown` their schemas, its calls were written for the version that all get.
        """
        self.start()
        versions: list[str] = []
        usual = None
        for key in self._keys[name]:
            policy, version = self._policies.get(key), str(key.version)
            state = "promoted" if policy is None else self._state(key)
            if policy and state == "running" and policy.share < 1:
                fits = is_shown or usual is None or are_compatible(usual, version)
                if fits and _is_chosen(key, policy, origin):
                    versions.append(version)
            elif state in ("running", "promoted"):
                versions.append(usual := version)
        return versions

    def is_withdrawn(self, name: str, version: str | None) -> bool:
        key = Key(name, version)
        return key in self._policies and self.watch.states.get(key) == "rolled_back"

    def withdrawn(self) -> list[Key]:
        self.start()
        return [key for key in self._policies if self.is_withdrawn(*key)]

    def guard(self, tool: Tool[..., Any]) -> Policy:
        return partial(self._guard, tool.name, tool.version)

    def _guard(
        self, name: str, version: str | None, call: Call, proceed: Handler
    ) -> Awaitable[Result]:
        return _refuse(call) if self.is_withdrawn(name, version) else proceed(call)

    def _state(self, key: Key) -> CanaryState | None:
        if key not in self.watch.states:
            self.watch.wait()
        return self.watch.states.get(key)

    def _trials(self) -> dict[Key, Settings]:
        trials = {}
        for keys in self._keys.values():
            stable: str | None = None
            for key in keys:
                if (policy := self._policies.get(key)) is not None:
                    compared = stable if policy.share < 1 else None  # which would get no calls
                    trials[key] = Settings(compared, **vars(policy))
                if policy is None or self.watch.states.get(key) == "promoted":
                    stable = key.version
        return trials


def _is_chosen(key: Key, policy: Canary, origin: Origin) -> bool:
    """The same in every process. A larger share keeps those of a smaller one."""
    if not origin.conversation:  # all such calls look alike, so they would all go or all stay
        return False
    text = f"{key.tool}@{key.version} {origin.conversation}".encode(errors="surrogatepass")
    return int.from_bytes(blake2b(text, digest_size=6).digest()) < policy.share * 2**48


async def _refuse(call: Call) -> Result:
    return call.refuse(
        "unavailable",
        "this version of it has been withdrawn. If you are still offered the tool later, read its "
        "parameters again before you call it.",
    )


class CanaryDesk:
    """`engine.canaries`. It works on the store, so the engine needs none of the tools."""

    def __init__(self, runtime: "Runtime") -> None:
        self._runtime = runtime

    async def list(self) -> list[Release]:
        """Every canary that has been used with this store: the running first, then the newest."""
        runtime = self._runtime
        if canaries := self._own():
            await canaries.prepare()
        return await runtime.store.run(READING, False, decisions.releases, runtime.clock.now())

    async def promote(self, name: str, by: str, reason: str | None = None) -> Release:
        """Give a version to every new session. `name` is "tool@version", or a tool with one canary.

        Raises:
            OperatorError: There is no such canary, or there are several.
        """
        return await self._decide(name, "promoted", by, reason)

    async def roll_back(self, name: str, by: str, reason: str | None = None) -> Release:
        """Withdraw a version from every session, even if it has been promoted."""
        return await self._decide(name, "rolled_back", by, reason)

    list_sync = sync_version(list)
    promote_sync = sync_version(promote)
    roll_back_sync = sync_version(roll_back)

    async def _decide(self, name: str, state: CanaryState, by: str, reason: str | None) -> Release:
        if not (isinstance(by, str) and by.strip()):
            raise OperatorError("Say who decides, with by=.")
        runtime, key = self._runtime, await self._find(name)
        deciding = (decisions.decide, key, state, by, reason, runtime.clock.now())
        release = await runtime.store.run(decisions.id_of(key), True, *deciding)
        if canaries := self._own():
            canaries.watch.hear(key, state)
        return release

    async def _find(self, name: str) -> Key:
        known = {f"{each.tool}@{each.version}": each for each in await self.list()}
        found = [label for label, each in known.items() if name in (label, each.tool)]
        found = [label for label in found if known[label].state == "running"] or found
        if len(found) > 1:
            raise OperatorError(f"Name one of {', '.join(found)}.")
        if not found:
            others = f"There are: {', '.join([*known][:10])}." if known else "None has been used."
            raise OperatorError(f"There is no canary {name!r:.80}. {others}")
        return Key(known[found[0]].tool, known[found[0]].version)

    def _own(self) -> Canaries | None:
        return self._runtime.versions.canaries if self._runtime.versions else None

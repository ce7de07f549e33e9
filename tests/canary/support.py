"""Versions of a tool that tell which of them ran, and sessions on either side of a canary."""

from collections import Counter

from tests.support import said
from toolrail import Caller, ToolError, tool
from toolrail.policies import Breaker, Canary


class Shop:
    def __init__(self):
        self.ran = []
        self.broken = set()

    def version(self, name, version, *policies, effect="read", **options):
        async def run(n: int = 0) -> str:
            self.ran.append(version)
            if version in self.broken:
                raise ToolError("It broke.")
            return version

        described = {"name": name, "description": f"The {name} of an item, {version}"}
        return tool(**described, version=version, effect=effect, policies=policies, **options)(run)

    def pair(self, *policies, new="1.1.0", effect="read", **settings):
        """With a share of a half unless it is set, and no breaker unless policies are given."""
        policies, canary = policies or (Breaker(None),), Canary(**{"share": 0.5, **settings})
        return [
            self.version("price", "1.0.0", *policies, effect=effect),
            self.version("price", new, canary, *policies, effect=effect),
        ]


def offered(session, name="price"):
    described = {each["name"]: each["description"] for each in session.schemas("anthropic")}
    return described[name].split()[-1] if name in described else None


def session_on(engine, version, name="price", **options):
    sessions = (engine.session(f"chat-{n}", **options) for n in range(1000))
    return next(each for each in sessions if offered(each, name) == version)


async def callers(engine):
    """One caller for each version that lone calls get."""
    found = {}
    for caller in map(Caller, map(str, range(1000))):
        found[(await engine.call("price", {}, caller, dry_run=True)).version] = caller
        if len(found) == 2:
            break
    return [found[version] for version in sorted(found)]


async def traffic(engine, times, arguments=None):
    """As many calls to each version, after which the engine has heard the store's decision."""
    codes = Counter()
    both = await callers(engine)
    for n in range(times):
        for caller in both:
            result = await engine.call("price", arguments or {"n": n}, caller)
            codes[result.error.code if result.error else "ok"] += 1
    engine.observer.flush()
    return codes


async def calls(session, name="price", **arguments):
    (result,) = (await session.respond(said((name, arguments)))).results
    return result.error.code if result.error else result.value


async def release(engine):
    (found,) = await engine.canaries.list()
    return found


def anything(**arguments):
    return arguments

import inspect
import sys

import pytest

from tests.support import codes, said
from toolrail import Caller, DefinitionError, Engine, check_job, load, policies
from toolrail.policies import Adaptive, Breaker, Concurrency, RateLimit, Retry
from toolrail.sources.contracts import options_from
from toolrail.sources.contracts.format import DEFINITIONS

WRITTEN_OTHERWISE = {
    "After": {"tools"},
    "Covers": {"parts"},
    "Source": {"output", "parameter"},
    "Ambiguous": {"candidates"},
    "Cost": {"amount"},
    "Invalidate": {"reads"},
}
WRITTEN_OTHERWISE["Secret"] = {"paths"}
WRITTEN_OTHERWISE["Check"] = {"schema"}


@pytest.fixture
def contract(save):
    def contract(written, effect="read", handler="echo", more="parameters: {n: {}}"):
        return save(
            f"policies: {{{written}}}\nname: t\neffect: {effect}\nhandler: shop:{handler}\n{more}"
        )

    return contract


@pytest.mark.parametrize("name", policies.__all__)
def test_every_policy_and_setting_has_a_contract_form(name):
    settings = set(inspect.signature(getattr(policies, name)).parameters)
    written = DEFINITIONS.get(name, {}).get("properties", {})
    assert settings - set(written) == WRITTEN_OTHERWISE.get(name, set())
    assert name in ("Ambiguous", "Cost") or f"#/$defs/{name}'" in str(DEFINITIONS)


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        ("retry: 2", [Retry(2)]),
        ("retry: false, breaker: false, approval: false", [Retry(1), Breaker(None)]),
        (
            "retry: {backoff: fixed, jitter: false, delay: 50ms}",
            [Retry(None, 0.05, factor=1, jitter=0)],
        ),
        ("retry: {backoff: exponential, factor: 3, budget: null}", [Retry(factor=3, budget=None)]),
        ("breaker: {failures: 3, reset: 2m}", [Breaker(3, 120)]),
        (
            "rate_limit: [{requests_per_hour: 9}, {calls: 2, per: 1.5s}]",
            [RateLimit(9, 3600), RateLimit(2, 1.5)],
        ),
        (
            "concurrency: {limit: 4, adaptive: {recover: 1h}}",
            [Concurrency(4, adaptive=Adaptive(recover=3600))],
        ),
        ("concurrency: {limit: 4, adaptive: false, group: 007}", [Concurrency(4, group="007")]),
    ],
)
def test_settings(contract, written, expected):
    assert list(load(contract(written))[0].policies) == expected


@pytest.mark.parametrize(("written", "seconds"), [("100", 0.1), ("500ms", 0.5), ("3 s", 3)])
def test_timeouts(contract, written, seconds):
    assert load(contract(f"timeout: {written}"))[0].timeout == seconds


def test_all_policies_together(save):
    tools = load(
        save("""
        - name: read
          effect: read
          handler: shop:echo
          parameters: {day: {}, place: {}}
          version: 1.0.0
          cost_per_call: 0.5
          output_schema: {type: object}
          policies:
            canary: {share: 1, period: 1d}
            judge: {model: 'openai:small', base_url: 'http://127.0.0.1:9', audit: 0.1}
            retry: true
            breaker: 5
            rate_limit: {calls: 5}
            concurrency: 2
            cache: {ttl: 5m, cache_key: "{day}"}
            fallback: [{strategy: cache}, shop:anything]
            budget: {caller: 5, per: 1d}
            rules: {check: shop:anything, message: No., timeout: 2000}
            resolve: {fields: {day: date, place: shop:anything}}
            repair: shop:down
            check:
              ranges: {a: [0, null]}
              custom: {a: shop:anything}
              fill:
                a: {running_mean: {per: [day]}}
                b: {value: {c: 1}}
                d: {function: shop:anything}
            shape: {summary: shop:anything, hidden: [card]}
            secret: [day, card.number]
            flatten: true
            dry_run: true
            debug: true
        - name: job
          effect: read
          handler: shop:echo
          run: temporal
          policies: {queue: gpu, handle: 2s}
        - name: whole
          effect: read
          handler: shop:echo
          parameters: {day: {}, place: {}}
          policies: {covers: {read: part}}
        - name: write
          handler: shop:echo
          parameters: {id: {}, day: {source: "tool_output:read.day"}}
          after: whole
          policies:
            remember: [{name: receipt, ttl: 5m}, copy]
            triggers: {tool: read, when: result.id == args.id, arguments: {day: "{args.day}"}}
            approval: true
            once: "{id}"
            undo: {function: shop:anything, idempotent: true}
            reconcile: shop:anything
            invalidate: [read]
        """)
    )
    Engine([*tools, check_job], temporal="local")
    made = {type(policy).__name__: policy for tool in tools for policy in tool.policies}
    assert set(policies.__all__) - set(made) == {"Adaptive", "Ambiguous", "RunningMean"}
    assert (made["Rule"].timeout, made["Check"].schema) == (2, {"type": "object"})
    assert (made["Check"].fill["b"], made["Check"].fill["a"].per) == ({"c": 1}, ("day",))


@pytest.mark.parametrize(
    ("written", "message"),
    [
        ("timeout: 0s", "above zero"),
        ("timeout: '3000'", "with its unit"),
        ("retry: {attempts: 2, max_attempts: 2}", "only one"),
        ("retry: 0", "attempts=0"),
        ("rate_limit: {by: caller}", "Give calls and per"),
        ("fallback: {strategy: cache, to: other}", "only one"),
        ("cache: {ttl: 1, key: '{m}'}", "names 'm'"),
        ("once: '{n}'", "it is for writes"),
        ("check: {fill: {a: 0}}", "{value: 0}"),
        ("approval: 'args.n >'", "not valid CEL"),
        ("approval: 'n > 1'", "'n' is no variable"),
        ("approval: 'args.nn > 1'", "'nn' is no field of args. Did you mean 'n'?"),
        ("approval: 'caller.scope == []'", "Did you mean 'scopes'?"),
        ("rules: {check: 'total(\"n\") > 1', message: No.}", "'total' is no function"),
    ],
)
def test_mistakes(contract, mistakes, written, message):
    text = mistakes(contract(written))
    assert text.startswith("tool.yaml:1") and message in text


@pytest.mark.parametrize(
    ("check", "outcome"),
    [
        ("args.n <= 5 && caller.scopes.exists(s, s == 'args.pay')", True),
        ("args.n > 5", "rejected"),
        ("args.n * 1.5 + 2 > 35e-1 - 1 && ['7'][0] == '7'", True),
        ("args.n", "denied"),
        ("'true'", "denied"),
        ("args.n / 0 == 1", "denied"),
    ],
)
async def test_a_rule_allows_only_on_true(contract, check, outcome):
    engine = Engine(load(contract(f'rules: [{{check: "{check}", message: No.}}]')))
    result = await engine.call("t", {"n": 1}, Caller("ann", {"args.pay"}))
    assert (result.ok or result.error.code) == outcome


async def test_an_approval_counts_earlier_calls(contract):
    path = contract("approval: total('amount') + args.amount > 100", "write", "typed", "")
    session = Engine(load(path)).session()
    turn = await session.respond(said(("t", {"amount": 60}), ("t", {"amount": "40.5"})))
    assert codes(turn) == ["ok", "pending_approval"]


async def test_an_approval_is_skipped_only_on_false(contract):
    engine = Engine(load(contract("approval: args.n", "write")))
    assert (await engine.call("t", {"n": False})).ok
    for arguments in ({"n": 0}, {}):
        assert (await engine.call("t", arguments)).error.code == "pending_approval"


def test_cel_names_its_extra(contract, mistakes, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setitem(sys.modules, "cel", None)
        assert 'pip install "toolrail[rules]"' in mistakes(contract("approval: args.n > 1"))


async def test_a_group_shares_its_budget_within_one_engine(save):
    rest = "handler: shop:echo, cost_per_call: 1, policies: {budget: {session: 1, group: g}}"
    path = save(f"[{{name: a, {rest}}}, {{name: b, {rest}}}]")
    for engine in (Engine(load(path)), Engine(load(path))):
        assert (await engine.call("a")).ok
        assert (await engine.call("b")).error.code == "over_budget"


def test_options_for_other_sources(save, folder):
    settings = {"effect": "read", "scopes": ["a"], "policies": {"timeout": "2s", "retry": 2}}
    assert options_from(settings, "here") == settings | {"timeout": 2, "policies": [Retry(2)]}
    with pytest.raises(DefinitionError, match=r"^here: efect: .* 'effect'"):
        options_from({"efect": "read"}, "here")
    naming_code = {"policies": {"undo": "shop:anything"}}
    with pytest.raises(DefinitionError, match="only a contract or overlay"):
        options_from(naming_code, "here")
    assert options_from(naming_code, "here", folder)["policies"][0].function.__name__ == "anything"

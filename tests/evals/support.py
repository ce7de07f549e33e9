from toolrail import Engine
from toolrail.evals import Suite, evaluate


def call(tool, **arguments):
    return {"tool": tool, "arguments": arguments}


def case(*rounds, name="a case", answer="Done.", **more):
    """Each round is a call or a list of them. They are expected too, unless `expect` is given."""
    turns = [{"calls": each if isinstance(each, list) else [each]} for each in rounds]
    expect = {"calls": [each for turn in turns for each in turn["calls"]]}
    return {"name": name, "request": "Go.", "turns": [*turns, answer], "expect": expect} | more


async def played(tools, *cases, **options):
    engine = tools if isinstance(tools, Engine) else Engine(tools)
    return await evaluate(Suite.of("suite", cases), engine, **options)


async def problems(tools, one, **options):
    return (await played(tools, one, **options)).outcomes[0].problems

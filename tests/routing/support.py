"""A catalog that is large enough to be routed."""

from toolrail import Engine, Tool
from toolrail.routing import Routing


def made(name, description="", properties=None, **options):
    parameters = {"type": "object", "properties": properties or {}}
    options.setdefault("effect", "read")
    return Tool.from_schema(
        lambda **_: name, name=name, description=description, parameters=parameters, **options
    )


def names(matches):
    return [match.name for match in matches]


def crowd(word, count):
    return [made(f"{word}_{n}", f"Work with {word} records.") for n in range(count)]


def large(*more, policies=(), clock=None, **routing):
    tools = [
        made("weather.get", "The weather in a city. 查询城市的天气"),
        made("get_order", "Look up one order."),
        made("refund_order", "Pay an order back.", scopes={"refunds"}),
        made("convert_currency", "Convert money between currencies."),
        *crowd("telescope", 15),
        *crowd("diary", 15),
        *more,
    ]
    return Engine(tools, policies=policies, clock=clock, routing=Routing(**routing))

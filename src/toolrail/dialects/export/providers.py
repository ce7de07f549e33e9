"""Each provider's list of tools, and which of them go out strict."""

import logging
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple

from toolrail.core.result import Json
from toolrail.dialects.export import Declaration, sizes, subsets
from toolrail.dialects.export.reducer import reduce_schema
from toolrail.dialects.export.subsets import NotStrict, Subset

log = logging.getLogger("toolrail")


def _chat_tool(tool: Declaration, schema: Json, strict: bool | None) -> Json:
    return {"type": "function", "function": _entry(tool, "parameters", schema, strict)}


def _responses_tool(tool: Declaration, schema: Json, strict: bool | None) -> Json:
    # With no flag, the server would try to make the schema strict by itself.
    return {"type": "function", **_entry(tool, "parameters", schema, bool(strict))}


def _anthropic_tool(tool: Declaration, schema: Json, strict: bool | None) -> Json:
    return _entry(tool, "input_schema", schema, strict)


def _gemini_tool(tool: Declaration, schema: Json, strict: bool | None) -> Json:
    return _entry(tool, "parametersJsonSchema", schema, strict)


def _text_tool(tool: Declaration, schema: Json, strict: bool | None) -> Json:
    return _entry(tool, "parameters", schema, None)


def _entry(tool: Declaration, schema_key: str, schema: Json, strict: bool | None) -> Json:
    entry: Json = {"name": tool.name, "description": tool.description, schema_key: schema}
    if strict is not None:
        entry["strict"] = strict
    return entry


class Provider(NamedTuple):
    dialect: str
    wrap: Callable[[Declaration, Json, bool | None], Json]
    plain: Subset
    strict: Subset | None
    most_tools: int | None = None
    group_key: str | None = None
    """The tools go in one object, under this key."""

    def declare(self, declarations: Sequence[Declaration], strict: bool) -> list[Json]:
        if self.most_tools and len(declarations) > self.most_tools:
            log.warning(
                "%s takes at most %d tools in one request, and %d were exported. Send fewer.",
                self.dialect,
                self.most_tools,
                len(declarations),
            )
        if strict and self.strict:
            tools = list(self._strict_where_possible(declarations, self.strict))
        else:
            tools = [self._plain(tool, None) for tool in declarations]
        return [{self.group_key: tools}] if self.group_key and tools else tools

    def _plain(self, tool: Declaration, flag: bool | None) -> Json:
        return self.wrap(tool, reduce_schema(tool.parameters, self.plain), flag)

    def _strict_where_possible(
        self, declarations: Sequence[Declaration], subset: Subset
    ) -> Iterable[Json]:
        for tool, schema in zip(declarations, strict_schemas(declarations, subset), strict=True):
            if isinstance(schema, NotStrict):
                log.warning("Tool %r is not strict for %s: %s.", tool.name, self.dialect, schema)
                yield self._plain(tool, False)
            else:
                yield self.wrap(tool, schema, True)


def strict_schemas(tools: Iterable[Declaration], subset: Subset) -> Iterable[Json | NotStrict]:
    """For each tool of one request, its strict schema, or why it has none."""
    spent: Counter[str] = Counter()
    for tool in tools:
        try:
            schema = reduce_schema(tool.parameters, subset)
            size = sizes.measure(schema)
            _check_caps(size, subset.tool_caps, "tool")
            _check_caps(spent + size, subset.request_caps, "request")
        except NotStrict as reason:
            yield reason
        else:
            spent += size
            yield schema


def _check_caps(size: Counter[str], caps: Mapping[str, int], scope: str) -> None:
    for measure, cap in caps.items():
        if size[measure] > cap:
            raise NotStrict(f"it would pass the cap of {cap:,} {measure} in one {scope}")


PROVIDERS = {
    provider.dialect: provider
    for provider in (
        Provider("openai-chat", _chat_tool, subsets.PLAIN, subsets.OPENAI_STRICT, most_tools=128),
        Provider("openai-responses", _responses_tool, subsets.PLAIN, subsets.OPENAI_STRICT),
        Provider("anthropic", _anthropic_tool, subsets.PLAIN, subsets.ANTHROPIC_STRICT),
        Provider("gemini", _gemini_tool, subsets.GEMINI, None, 512, "functionDeclarations"),
        Provider("text", _text_tool, subsets.PLAIN, None),
    )
}


def find(dialect: str) -> Provider:
    if dialect not in PROVIDERS:
        raise ValueError(f"Unknown dialect {dialect!r}. Use one of: {', '.join(PROVIDERS)}.")
    return PROVIDERS[dialect]

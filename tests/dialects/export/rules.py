"""The providers' rules, written from their documents and apart from the exporter's tables."""

import re

import jsonschema_rs

from toolrail.dialects.export import Declaration, declare

DIALECTS = ["openai-chat", "openai-responses", "anthropic", "gemini"]
MODES = [(dialect, strict) for dialect in DIALECTS for strict in (False, True)]

BASIC = {"type", "title", "description", "enum", "anyOf", "$ref", "$defs", "format", "items"}
BASIC |= {"properties", "required", "additionalProperties", "minItems"}
OPENAI = BASIC | {"const", "pattern", "maxItems", "minimum", "maximum", "multipleOf"}
OPENAI |= {"exclusiveMinimum", "exclusiveMaximum"}
ANTHROPIC = BASIC | {"const", "pattern", "default"}
GEMINI = BASIC | {"prefixItems", "maxItems", "minimum", "maximum", "oneOf"}
FORMATS = {"date-time", "time", "date", "duration", "email", "hostname", "ipv4", "ipv6", "uuid"}


def obj(properties, required=None, **more):
    required = list(properties) if required is None else required
    return {"type": "object", "properties": properties, "required": required, **more}


def export(schema, dialect, strict=False):
    """One tool's checked schema, and whether it went out strict."""
    [found] = check(declare([Declaration("probe", "A probe.", schema)], dialect, strict), dialect)
    return found


def accepts(schema, value):
    return jsonschema_rs.Draft202012Validator(schema, validate_formats=False).is_valid(value)


def check(tools, dialect):
    """Assert that a list of tools obeys the rules; return each schema with its strict flag."""
    if dialect == "gemini":
        [group] = tools
        entries, key = group["functionDeclarations"], "parametersJsonSchema"
    elif dialect == "anthropic":
        entries, key = tools, "input_schema"
    else:
        assert all(tool["type"] == "function" for tool in tools)
        entries, key = [tool.get("function", tool) for tool in tools], "parameters"
    assert len({entry["name"] for entry in entries}) == len(entries)
    for entry in entries:
        assert re.fullmatch(r"[a-zA-Z_][a-zA-Z0-9_-]{0,63}", entry["name"])
        assert dialect != "openai-responses" or isinstance(entry["strict"], bool)
        check_any(entry[key])
        if dialect == "gemini":
            assert "strict" not in entry
            check_gemini(entry[key])
        elif entry.get("strict"):
            (check_anthropic if dialect == "anthropic" else check_openai)(entry[key])
    if dialect == "anthropic":
        check_anthropic_request([entry[key] for entry in entries if entry.get("strict")])
    return [(entry[key], entry.get("strict", False)) for entry in entries]


def inside(node):
    for key in ("properties", "patternProperties", "dependentSchemas", "$defs"):
        yield from node.get(key, {}).values()
    for key in ("anyOf", "oneOf", "allOf", "prefixItems"):
        yield from node.get(key, [])
    yield from (node[key] for key in ("items", "not", "if", "then", "else") if key in node)
    if isinstance(node.get("additionalProperties"), dict):
        yield node["additionalProperties"]


def nodes(node):
    yield node
    for child in inside(node):
        yield from nodes(child)


def has_type(node, name):
    stated = node.get("type", [])
    return name in ([stated] if isinstance(stated, str) else stated)


def target(root, node):
    return root["$defs"][node["$ref"].removeprefix("#/$defs/")]


def has_cycle(root):
    finished = set()

    def visit(node, path):
        if id(node) in path or id(node) in finished:
            return id(node) in path
        following = [target(root, node)] if "$ref" in node else inside(node)
        found = any(visit(child, path | {id(node)}) for child in following)
        finished.add(id(node))
        return found

    return visit(root, frozenset())


def check_any(root):
    jsonschema_rs.meta.validate(root)
    assert root["type"] == "object"
    assert isinstance(root["properties"], dict)
    assert not root.keys() & {"anyOf", "oneOf", "allOf", "enum", "const", "not", "$ref"}
    assert set(root.get("required", [])) <= root["properties"].keys()
    for node in nodes(root):
        assert isinstance(node, dict)
        assert not has_type(node, "array") or isinstance(node["items"], dict)
        assert "$ref" not in node or isinstance(target(root, node), dict)
        assert not any(key.startswith("toolrail") for key in node)


def check_strict_node(node, keywords, formats):
    assert node.keys() <= keywords
    assert node.keys() & {"type", "anyOf", "$ref"}
    assert "anyOf" not in node or node.keys() <= {"anyOf", "title", "description"}
    assert node.get("format", "date") in formats
    assert not re.search(r"\(\?<?[=!]|\\[1-9]", node.get("pattern", ""))
    assert not any(isinstance(v, list | dict) for v in [*node.get("enum", []), node.get("const")])
    if has_type(node, "object"):
        assert node["additionalProperties"] is False
        assert set(node["required"]) <= node["properties"].keys()


def check_openai(root):
    for node in nodes(root):
        check_strict_node(node, OPENAI, FORMATS)
        assert "$ref" not in node or len(node) == 1
        assert node.get("required", []) == list(node.get("properties", []))
    assert sum(len(node.get("properties", [])) for node in nodes(root)) <= 5000
    assert sum(len(node.get("enum", [])) for node in nodes(root)) <= 1000

    def depth(node):
        return has_type(node, "object") + max(map(depth, inside(node)), default=0)

    assert depth({**root, "$defs": {}}) <= 10


def check_anthropic(root):
    for node in nodes(root):
        check_strict_node(node, ANTHROPIC, FORMATS | {"uri"})
        assert node.get("minItems", 0) in (0, 1)
        assert not re.search(r"\\[bB]", node.get("pattern", ""))
    assert not has_cycle(root)


def check_anthropic_request(schemas):
    found = [node for schema in schemas for node in nodes(schema)]
    assert len(schemas) <= 20
    assert sum(len(n.get("properties", [])) - len(n.get("required", [])) for n in found) <= 24
    assert sum("anyOf" in n or isinstance(n.get("type"), list) for n in found) <= 16


def check_gemini(root):
    for node in nodes(root):
        assert node.keys() <= GEMINI
        assert "$ref" not in node or len(node) == 1
        assert all(type(value) in (str, int, float) for value in node.get("enum", []))
        assert set(node.get("required", [])) <= node.get("properties", {}).keys()
    for node in nodes(root):
        for name in node.get("required", []):
            assert not leads_to(root, node["properties"][name], node)


def leads_to(root, start, goal):
    seen, pending = set(), [start]
    while pending:
        node = pending.pop()
        if node is goal:
            return True
        if id(node) not in seen:
            seen.add(id(node))
            pending += [target(root, node)] if "$ref" in node else inside(node)
    return False


def with_nulls(value, node, root):
    """A value as OpenAI's strict mode would write it: null for each key that is left out."""
    if "$ref" in node:
        return with_nulls(value, target(root, node), root)
    for branch in node.get("anyOf", []):
        filled = with_nulls(value, branch, root)
        if accepts({**branch, "$defs": root.get("$defs", {})}, filled):
            return filled
    if isinstance(value, list) and "items" in node:
        return [with_nulls(item, node["items"], root) for item in value]
    if isinstance(value, dict) and "properties" in node:
        listed = node["properties"].items()
        return value | {name: with_nulls(value.get(name), form, root) for name, form in listed}
    return value


def allows_call(exported, dialect, arguments):
    schema, is_strict = exported
    if is_strict and dialect.startswith("openai"):
        arguments = with_nulls(arguments, schema, schema)
    return accepts(schema, arguments)

"""Makes arguments that fit a schema, for calls that an independent validator then judges."""

import re._parser as regex

FORMATS = {
    "date": "2024-05-06",
    "date-time": "2024-05-06T07:08:09Z",
    "email": "ann@example.com",
    "uri": "https://example.com/a?b=c&d=e",
    "uuid": "3be6453c-03eb-4357-ae5a-984a0e574a54",
}
TEXT = "é &=+%x"


def sample(root, optional):
    """With `optional`, the top level's optional arguments are given too."""

    def flat(schema):
        merged = {}
        branches = schema.get("anyOf") or schema.get("oneOf") or []
        branches = [branch for branch in branches if branch.get("type") != "null"]
        parts = [*schema.get("allOf", ()), *branches[:1]]
        if "$ref" in schema:
            parts.append(root["$defs"][schema["$ref"].rpartition("/")[2]])
        for part in [*(flat(part) for part in parts), schema]:
            fields = merged.get("properties", {}).copy()
            for name, field in part.get("properties", {}).items():
                fields[name] = {"allOf": [fields[name], field]} if name in fields else field
            required = [*merged.get("required", ()), *part.get("required", ())]
            merged |= {**part, "required": required, **({"properties": fields} if fields else {})}
        return {k: v for k, v in merged.items() if k not in ("$ref", "allOf", "anyOf", "oneOf")}

    def value(schema, everything=False):
        schema = flat(schema) if isinstance(schema, dict) else {}
        if "enum" in schema or "const" in schema:
            return next(iter(schema.get("enum", ())), schema.get("const"))
        kinds = schema.get("type", "object" if "properties" in schema else "string")
        match kinds if isinstance(kinds, str) else min(kinds, key="null".__eq__):
            case "object":
                fields = schema.get("properties", {})
                names = fields if everything else schema["required"]
                return {name: value(fields.get(name, {})) for name in names}
            case "array":
                return [value(schema.get("items", {}))] * max(1, schema.get("minItems", 1))
            case "integer" | "number":
                return min(max(1, schema.get("minimum", 1)), schema.get("maximum", 2**31))
            case "boolean":
                return True
            case "null":
                return None
        if "pattern" in schema:
            return _matching(regex.parse(schema["pattern"]))
        text = TEXT[: schema.get("maxLength")].ljust(schema.get("minLength", 0), "x")
        return FORMATS.get(schema.get("format"), text)

    return value(root, optional)


def _matching(parsed):
    text = ""
    for kind, detail in parsed:
        match kind.name:
            case "LITERAL":
                text += chr(detail)
            case "RANGE":
                text += chr(detail[0])
            case "IN":
                text += _matching(detail[:1])
            case "BRANCH":
                text += _matching(detail[1][-1])
            case "SUBPATTERN":
                text += _matching(detail[3])
            case "MAX_REPEAT":
                text += _matching(detail[2]) * max(1, detail[0])
            case "ANY" | "CATEGORY":
                text += "1"
    return text

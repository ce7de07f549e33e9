"""Says in words what a shape allows."""

from toolrail.arguments.shapes import KINDS, Option, Shape
from toolrail.arguments.wording import listing, show

_NOUNS = {
    "string": "a string",
    "number": "a number",
    "integer": "an integer",
    "boolean": "true or false",
    "array": "an array",
    "object": "an object",
    "null": "null",
}
_FORMATS = {
    "date": "a date like 2030-12-31",
    "date-time": "a date and time like 2030-12-31T09:30:00Z",
    "time": "a time like 09:30:00Z",
    "duration": "a duration like PT1H30M",
    "email": "an email address",
    "uri": "an absolute URL",
    "uuid": "a UUID",
}
_NUMBER_RULES = {
    "minimum": "at least {}",
    "exclusiveMinimum": "above {}",
    "maximum": "at most {}",
    "exclusiveMaximum": "below {}",
    "multipleOf": "a multiple of {}",
}
_RULES = {
    "integer": _NUMBER_RULES,
    "number": _NUMBER_RULES,
    "string": {
        "minLength": "length at least {}",
        "maxLength": "length at most {}",
        "pattern": "matching {}",
    },
    "array": {
        "minItems": "length at least {}",
        "maxItems": "length at most {}",
        "uniqueItems": "no repeats",
    },
    "object": {"minProperties": "at least {} entries", "maxProperties": "at most {} entries"},
}
_MAX_ALTERNATIVES = 6
_MAX_RULE_LENGTH = 120


def expectation(shape: Shape) -> str:
    members = {key: value for option in shape for key, value in (option.members or {}).items()}
    phrases = [listing(list(members.values()), "or")] if members else []
    for option in shape:
        if option.members is None:
            phrases += _phrases(option)
    return " or ".join(list(dict.fromkeys(phrases))[:_MAX_ALTERNATIVES]) or "left out"


def _phrases(option: Option) -> list[str]:
    kinds = [kind for kind in _NOUNS if kind in option.kinds]
    if "number" in kinds:
        kinds.remove("integer")
    if option.kinds == KINDS:
        # With no type given, only the types that have rules can have been at fault.
        limited = [_phrase(option, kind) for kind in kinds if _phrase(option, kind) != _NOUNS[kind]]
        return limited or ["any value"]
    return [_phrase(option, kind) for kind in kinds]


def _phrase(option: Option, kind: str) -> str:
    noun, keywords = _NOUNS[kind], option.keywords
    if kind == "string" and "format" in keywords:
        noun = _FORMATS.get(keywords["format"], f"a string in {show(keywords['format'])} format")
    elif kind == "object" and option.required:
        noun += f" with {listing(list(option.required), 'and')}"
    rules = [
        rule.format(str(keywords[keyword]).removesuffix(".0")[:_MAX_RULE_LENGTH])
        for keyword, rule in _RULES.get(kind, {}).items()
        if keywords.get(keyword, False) is not False
    ]
    return f"{noun} ({', '.join(rules)})" if rules else noun

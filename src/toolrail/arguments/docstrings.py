"""Splits a Google, NumPy or Sphinx docstring into a description and parameter descriptions."""

import inspect
import re
from collections.abc import Iterator

_INPUTS = "Args|Arguments|Parameters|Params|Keyword Args|Keyword Arguments|Other Parameters"
_TITLES = rf"(?P<inputs>{_INPUTS})|Returns?|Yields?|Raises|Exceptions"
_INDENTED = r"(?:\n(?:[ \t].*)?$)*"
_NUMPY_TITLE = r".+\n-{3,}[ \t]*$"
_SECTIONS = {
    "NUMPYDOC": rf"^(?:{_TITLES})[ \t]*\n-{{3,}}[ \t]*$(?:\n(?!{_NUMPY_TITLE}).*)*",
    "GOOGLE": rf"^(?:{_TITLES})[:\uff1a](?P<body>.*{_INDENTED})",
    "REST": r"^:(?:(?P<inputs>param|parameter|arg|argument|key|keyword)"
    rf"|type|returns?|rtype|yields?|raises?|except|exception)\b.*{_INDENTED}",
}


def description(docstring: str) -> str:
    """The docstring without its sections on parameters, results and exceptions."""
    if _is_one_line(docstring):
        return docstring.strip()
    text = _clean(docstring)
    for pattern in _SECTIONS.values():
        text = re.sub(pattern, "", text, flags=re.MULTILINE)
    return re.sub(r"\n{3,}", "\n\n", text).strip()


def parameter_descriptions(docstring: str) -> dict[str, str]:
    if _is_one_line(docstring):
        return {}
    found = {}
    for style, section in _input_sections(_clean(docstring)):
        from docstring_parser import DocstringStyle, ParseError, parse

        try:
            parameters = parse("\n" + section, DocstringStyle[style]).params
        except ParseError:
            continue  # Free text under such a title describes no parameter.
        for parameter in parameters:
            for name in parameter.arg_name.split(","):
                if parameter.description:
                    found[name.strip()] = " ".join(parameter.description.split())
    return found


def _is_one_line(docstring: str) -> bool:
    text = docstring.strip()
    return "\n" not in text and not text.startswith(":")


def _input_sections(text: str) -> Iterator[tuple[str, str]]:
    """Each section on parameters, alone, so that a fault elsewhere cannot spoil its parsing."""
    for style, pattern in _SECTIONS.items():
        for match in re.finditer(pattern, text, re.MULTILINE):
            if match["inputs"] and style == "GOOGLE":
                body = re.sub(r"(?m)^([^:\uff1a\n]*)\uff1a", r"\1: ", match["body"])
                yield style, "Args:\n" + body.lstrip("\n")
            elif match["inputs"]:
                yield style, re.sub(rf"\A(?:{_INPUTS})", "Parameters", match[0])


def _clean(docstring: str) -> str:
    first, _, rest = (text := inspect.cleandoc(docstring)).partition("\n")
    if not re.fullmatch(rf"(?:{_TITLES})[:\uff1a]\s*", first) or rest[:1].isspace():
        return text
    # A title on the opening line leaves nothing to show that its entries were indented.
    return first + "\n" + re.sub(r"(?m)^(?=.)", "    ", rest)

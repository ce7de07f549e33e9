"""Spells out the characters that could hide or reorder what a person is shown."""

import unicodedata

_JOINERS = "\u200c\u200d"  # part of ordinary Persian, Indic and emoji text


def visible(line: str) -> str:
    return line if line.isprintable() else "".join(map(_spelled, line))


def _spelled(character: str) -> str:
    if character.isprintable() or unicodedata.category(character) == "Zs" or character in _JOINERS:
        return character
    return character.encode("unicode_escape").decode()

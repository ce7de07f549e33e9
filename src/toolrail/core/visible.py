"""Spells out the characters that could hide or reorder what a person is shown."""

import unicodedata

_JOINERS = "\u200c\u200d"  # part of ordinary Persian, Indic and emoji text


def visible(line: str) -> str:
    if line.isprintable():
        return line
    return line.translate({ord(character): _spelled(character) for character in set(line)})


def _spelled(character: str) -> str:
    if character.isprintable() or unicodedata.category(character) == "Zs" or character in _JOINERS:
        return character
    return character.encode("unicode_escape").decode()

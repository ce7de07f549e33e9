"""Text as search terms: identifiers split, English stemmed, Chinese and Japanese in pairs."""

import re
import threading
import unicodedata
from functools import lru_cache
from itertools import chain

from Stemmer import Stemmer  # type: ignore[import-not-found, unused-ignore]

WORDS_KEPT = 32_768
LONGEST_WORD = 64
"""A longer run of letters is data, such as a token."""
QUERY_CHARACTERS = 8000

_UNSPACED = "\u0e00-\u0e7f\u3005\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af\U00020000-\U000323af"
"""Thai, kana, Han and Hangul, in which spaces do not set each word apart."""
_MARKS = "\u0900-\u0963\u0980-\u0dff"
"""Indic scripts, whose vowel signs are not letters to `re`."""
_ASCII_WORD = re.compile(r"[A-Za-z]+[0-9]*|[0-9]+")
_RUN = re.compile(f"([{_UNSPACED}]+)|([{_MARKS}]+|[^\\W\\d_{_UNSPACED}{_MARKS}]+\\d*|\\d+)")
_PIECE = re.compile(f"[^\\W_{_UNSPACED}]+|[^\\s_-]")
_HUMP = re.compile(r"[A-Z]+s?(?![a-z])|[A-Z]?[a-z]+|[0-9]+")
_HAN = re.compile("[\u3400-\u9fff\U00020000-\U000323af]")
_ACCENT = re.compile("[\u0300-\u036f]")

_COMMON = """
a about above after again all also am an and any are as at be because been before being below
between both but by can could did do does doing during each few for from further had has have
having he her here hers him his how i if in into is it its just ll me more most my myself need no
nor not of on once only or other our over own please re same she should so some such than
that the their them then there these they this those through to too under until ve very was we
were what when where which while who whom why will with would you your
want like help tell know let us hi hello hey thanks thank kindly
"""
STOP_WORDS = frozenset(_COMMON.split()) | frozenset("的了吗呢吧啊请我你是在和那这个一下帮")


class _Stemmers(threading.local):
    """A stemmer holds its word, so threads cannot share one."""

    def __init__(self) -> None:
        self.english = Stemmer("english", 0)


_stemmers = _Stemmers()


def terms(text: str) -> list[str]:
    """In order, with repeats. The commonest words are left out."""
    if text.isascii():
        return [*chain.from_iterable(map(_of_word, _ASCII_WORD.findall(text)))]
    found: list[str] = []
    for unspaced, word in _RUN.findall(unicodedata.normalize("NFKC", text)):
        found += _of_word(word) if word else _of_unspaced(unspaced)
    return found


def plain_term(word: str) -> tuple[str, ...]:
    """The same as `terms`, and quicker, for one English word in lower case."""
    return () if word in STOP_WORDS or not 1 < len(word) <= LONGEST_WORD else (_stem(word),)


def shortened(text: str) -> str:
    """Around a long pasted text, the request stands at the start or the end."""
    half = QUERY_CHARACTERS // 2
    return (text if len(text) <= QUERY_CHARACTERS else f"{text[:half]}\n{text[-half:]}").strip()


def has_phrase(text: str, phrase: str) -> bool:
    """Whether these words stand together in the text, in any case and inflection."""
    return _in_stems(phrase) in _in_stems(shortened(text))


@lru_cache(256)
def _in_stems(text: str) -> str:
    """Every word and sign, each between spaces."""
    pieces = _PIECE.findall(unicodedata.normalize("NFKC", text).casefold())
    return f" {' '.join(_stem(piece[:LONGEST_WORD]) for piece in pieces)} "


def spelled_out(identifier: str) -> str:
    """Write "math.getGCD_2" as "math get GCD 2"."""
    return re.sub(r"[\W_]+|(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})", " ", identifier)


def _of_word(word: str) -> tuple[str, ...]:
    return _stems(word) if len(word) <= LONGEST_WORD else ()


@lru_cache(WORDS_KEPT)
def _stems(word: str) -> tuple[str, ...]:
    if not word.isascii():
        word = _ACCENT.sub("", unicodedata.normalize("NFD", word))
    parts = _HUMP.findall(word) if word.isascii() else [word]
    if len(parts) > 1:
        parts.append(word)  # so that "github" finds "GitHub", and "s3" is kept
    folded = (part.casefold() for part in parts if len(part) > 1 or part.isdecimal())
    return tuple(_stem(part) for part in folded if part not in STOP_WORDS)


def _stem(word: str) -> str:
    if not (word.isascii() and word.isalpha()):
        return word
    return str(_stemmers.english.stemWord(word))


def _of_unspaced(run: str) -> list[str]:
    """Each pair of characters. A Han character is a word by itself too."""
    pairs = [run[start : start + 2] for start in range(len(run) - 1)]
    return pairs + [single for single in _HAN.findall(run) if single not in STOP_WORDS]

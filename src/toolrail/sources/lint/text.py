"""Words and tokens, in scripts with and without spaces."""

import json
import math
import re

from toolrail.dialects.export import Declaration, declare
from toolrail.dialects.export.keywords import words

# Thai, Lao, Myanmar, Khmer, kana, Han and Hangul
_DENSE = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"
_RUN = re.compile(
    f"([{_DENSE}]+)|([^\\s!-/:-@\\[-`{{-~\u2000-\u303f\uff00-\uff0f\uff1a-\uff20{_DENSE}]+)"
)
_CAMEL_HUMP = re.compile(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})")
_FILLER = words(
    "a an and are as at based be by for from given in is it its of on one or s specific specified "
    "that the this to up using with"
)
_SAME_AS_GET = words("check fetch find look lookup obtain query retrieve return search")


def length_in_words(text: str) -> float:
    """Where a script has no spaces, two characters make about a word."""
    return sum(len(dense) / 2 if dense else 1 for dense, _ in _RUN.findall(text))


def terms(text: str) -> set[str]:
    """What a name or description says, without its grammar."""
    found: set[str] = set()
    for dense, word in _RUN.findall(_CAMEL_HUMP.sub(" ", text).casefold()):
        if dense:
            found.update(dense[at : at + 2] for at in range(max(len(dense) - 1, 1)))
        elif word not in _FILLER:
            stem = re.sub("ies$", "y", word).removesuffix("s")
            found.add("get" if {stem, stem.removesuffix("e")} & _SAME_AS_GET else stem)
    return found


def estimate_tokens(declaration: Declaration) -> int:
    """No tokeniser is the same as another: a token is taken as 4 ASCII characters, or 1 other."""
    text = json.dumps(declare([declaration], "anthropic")[0], ensure_ascii=False)
    plain = len(text.encode("ascii", "ignore"))
    return math.ceil(plain / 4) + len(text) - plain

"""Tool names that every provider accepts."""

import re
import zlib
from collections import Counter
from collections.abc import Iterable
from itertools import count

LONGEST = 64


def portable_names(names: Iterable[str]) -> dict[str, str]:
    """Map each tool's name to the one that models see.

    A valid name keeps itself. No two names share a result, and their order does not matter.
    """
    portable = {name: name for name in names}
    spellings = {name: _respell(name) for name in portable if not _is_portable(name)}
    if not spellings:
        return portable
    claims = Counter(spellings.values())
    taken = {*portable, *claims}
    for name, spelling in sorted(spellings.items()):
        contested = claims[spelling] > 1 or spelling in portable
        if contested or len(spelling) > LONGEST or not name.isascii():
            spelling = _with_checksum(spelling, name, taken)
        portable[name] = spelling
        taken.add(spelling)
    return portable


def _is_portable(name: str) -> bool:
    return (
        len(name) <= LONGEST
        and name.isascii()
        and name.replace("-", "_").isidentifier()
        and name[0] != "-"
    )


def _respell(name: str) -> str:
    spelling = re.sub(r"[^a-zA-Z0-9_-]+", "_", name)
    return spelling if re.match(r"[a-zA-Z_]", spelling) else f"_{spelling}"


def _with_checksum(spelling: str, name: str, taken: set[str]) -> str:
    stem = spelling.rstrip("_")[: LONGEST - 9] or "tool"
    data = name.encode(errors="surrogatepass")
    candidates = (f"{stem}_{zlib.crc32(data, salt):08x}" for salt in count())
    return next(candidate for candidate in candidates if candidate not in taken)

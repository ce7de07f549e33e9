"""What a user says about routing, and what a search gives back."""

import os
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, NamedTuple

from toolrail.core.errors import DefinitionError

Embed = Callable[[list[str]], Any]
"""Gives one vector for each text."""


class Match(NamedTuple):
    """A tool that a search found. Scores compare only within one search."""

    name: str
    score: float
    offered_as: str
    """The name that models see."""


@dataclass(frozen=True)
class Group:
    """The tools of one domain.

    Args:
        tools: Names, in which `*` stands for any text.
        when: Chooses the group for a request: a list of words or phrases, a compiled regular
            expression, or a function of the text.
        description: For the classifier.
    """

    name: str
    tools: Sequence[str]
    _: KW_ONLY
    when: Sequence[str] | re.Pattern[str] | Callable[[str], object] = ()
    description: str = ""

    def __post_init__(self) -> None:
        vars(self)["tools"] = _names(f"Group({self.name!r}, tools=)", self.tools)
        if isinstance(self.when, str):
            raise DefinitionError(
                f"Group({self.name!r}, when=) needs a list of words, or re.compile({self.when!r})."
            )
        if not (callable(self.when) or isinstance(self.when, re.Pattern)):
            vars(self)["when"] = _names(f"Group({self.name!r}, when=)", self.when)


@dataclass(frozen=True, kw_only=True)
class Routing:
    """Pass it as `Engine(tools, routing=...)`.

    Args:
        above: A caller with no more tools than this is shown them all.
        most: How many tools are chosen for a request, beside pinned ones and `find_tools`.
        pinned: Names of tools that are always shown. `*` stands for any text.
        groups: Once a request has chosen some of them, the others' tools are left out.
        classifier: A function, sync or async, of the text and the groups, that gives the names
            of the groups to use. It is asked when no group's rule holds.
        embeddings: Makes search hybrid: an ONNX model's name on Hugging Face, its folder, or a
            function that gives a vector for each text of a list.
        cache: The folder for the model's vectors. The default is in Hugging Face's cache.
    """

    above: int = 20
    most: int = 10
    pinned: Sequence[str] = ()
    groups: Sequence[Group] = ()
    classifier: Callable[..., Any] | None = None
    embeddings: str | os.PathLike[str] | Embed | None = None
    cache: str | os.PathLike[str] | None = None

    def __post_init__(self) -> None:
        for name, least in (("above", 0), ("most", 1)):
            if type(value := getattr(self, name)) is not int or value < least:
                raise DefinitionError(
                    f"Routing has {name}={value!r}. Give a whole number of {least} or more."
                )
        vars(self)["pinned"] = _names("Routing(pinned=)", self.pinned)
        groups = tuple(self.groups) if isinstance(self.groups, Iterable) else (None,)
        if not all(isinstance(group, Group) for group in groups):
            raise DefinitionError("Routing(groups=) needs a list of Group(name, tools).")
        vars(self)["groups"] = groups
        if len({group.name for group in self.groups}) < len(groups):
            raise DefinitionError("Two of Routing's groups have the same name. Rename one.")
        if self.classifier is not None and not (callable(self.classifier) and groups):
            raise DefinitionError("Routing(classifier=) is a function, and needs groups=[...].")
        model = self.embeddings
        if not (model is None or callable(model) or isinstance(model, str | os.PathLike)):
            raise DefinitionError(
                f"Routing has embeddings={model!r:.80}. Give a model's name, such as "
                '"Xenova/all-MiniLM-L6-v2", its folder, or a function.'
            )


def _names(owner: str, given: object) -> tuple[str, ...]:
    """A tool may stand for its name."""
    listed = given if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    names = tuple(getattr(each, "name", each) for each in listed)
    if not all(isinstance(name, str) and name.strip() for name in names):
        raise DefinitionError(f"{owner} needs a list of strings, got {given!r:.80}.")
    return tuple(map(str, names))

"""The CPU-heavy tool. Workers import this file, so it starts nothing when it is imported."""

import re
from difflib import get_close_matches

from pydantic import BaseModel

from toolrail import ToolError, tool


class Parsed(BaseModel):
    title: str
    findings: list[str]
    references: list[str]


@tool(effect="pure", run="process", timeout=20)
def parse_paper(text: str) -> Parsed:
    """Pick out a paper's findings and the works that it cites.

    Args:
        text: The paper's whole text. In a plan, refer to it, and do not copy it.
    """
    body, heading, cited = text.rpartition("\nReferences")
    if not heading:
        raise ToolError("This text has no list of references.", hint="Pass a paper's whole text.")
    title, _, body = body.partition("\n")
    references: list[str] = []
    for line in cited.strip().splitlines():  # each against all before it, to drop misspelt repeats
        if not get_close_matches(line, references, cutoff=0.9):
            references.append(line)
    findings = [part for part in re.split(r"(?<=\.)\s+", body) if re.search(r"\d", part)]
    return Parsed(title=title, findings=findings, references=references)

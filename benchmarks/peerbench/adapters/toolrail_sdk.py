"""toolrail's stream assembly, fed the openai SDK's objects in place of dicts."""

from collections.abc import Sequence

from openai.types.chat import ChatCompletionChunk

from peerbench.adapters.toolrail import assembler, chunks
from peerbench.common import RunStream


def make_stream(fragments: Sequence[str], live: bool) -> RunStream:
    return assembler([ChatCompletionChunk.model_validate(c) for c in chunks(fragments)], live)

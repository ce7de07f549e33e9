"""Reports each turn that a session reads to the run that it is in."""

from typing import Any

from toolrail.core import runs
from toolrail.core.call import Origin
from toolrail.dialects import Reader
from toolrail.engine.intake import Intake


async def read_turn(intake: Intake, response: Any, origin: Origin) -> Reader:
    run = runs.current(origin)
    if run is None:
        return await intake.read(response)
    run.next_round()
    reasoning = intake.reasoning = []
    try:
        reader = await intake.read(response)
    except Exception as error:
        run.turn(error=f"{type(error).__name__}: {error}")
        raise
    usage = reader.usage
    run.turn(
        reader.text,
        calls=len(reader.calls),
        reasoning="".join(reasoning),
        logprobs=reader.logprobs,
        input_tokens=usage.input if usage else 0,
        output_tokens=usage.output if usage else 0,
        error=reader.error,
    )
    return reader

"""The bounds that an engine enforces."""

from dataclasses import dataclass

from toolrail.core.errors import DefinitionError

MIB = 1024 * 1024
DAY = 24 * 60 * 60.0


@dataclass(frozen=True)
class Limits:
    """Pass as `Engine(limits=...)`. Input past a limit is refused with `too_large`."""

    argument_bytes: int = 4 * MIB
    argument_depth: int = 100
    turn_calls: int = 256
    turn_bytes: int = 64 * MIB
    plan_steps: int = 1000
    """Also the most items that one step may fan out over."""
    plan_calls: int = 10_000
    trigger_depth: int = 5
    code_calls: int = 256
    code_seconds: float = 10.0
    """How long a program may compute. The time that it waits for tools does not count."""
    code_memory: int = 128 * MIB
    code_output: int = MIB
    """The characters of its value, and again of what it prints."""
    result_characters: int = 16_000
    """A longer result is cut by its structure before the model reads it."""
    threads_per_tool: int = 64
    """Threads that one sync tool may hold, stuck ones included."""
    processes: int | None = None
    """Calls that may run in worker processes at once. The default is the number of CPUs."""
    process_wait: float = 60.0
    """Seconds that a call may wait for a free worker, and again for that worker's imports."""
    preempt: bool = False
    """When all workers are busy, suspend a long call so that a newer one can run."""
    preempt_after: float = 3.0
    """Seconds that a call runs before it may be suspended."""
    write_grace: float = 60.0
    """Seconds that a timed-out write is left running, so that its result can be recorded."""
    retention: float = 30 * DAY
    """Seconds that a store keeps settled writes, and sessions after their last turn."""
    kept_value_life: float = DAY
    """Seconds that the whole of a cut result can be read back."""

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if value is not None and value is not False and not value > 0:
                raise DefinitionError(f"Limits.{name} must be above zero, got {value!r}.")

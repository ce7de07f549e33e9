"""What a tool may know about the call that it serves."""

from typing import TYPE_CHECKING, Any

from toolrail.core.caller import Caller

if TYPE_CHECKING:
    from toolrail.core.call import Call


class Context:
    """A tool parameter of this type is filled by the engine and hidden from the model."""

    __slots__ = ("_call",)

    def __init__(self, call: "Call") -> None:
        self._call = call

    @property
    def caller(self) -> Caller | None:
        return self._call.origin.caller

    @property
    def deps(self) -> Any:
        """Whatever was passed to `engine.session(deps=...)`."""
        return self._call.origin.deps

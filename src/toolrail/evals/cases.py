"""What a suite file holds."""

from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    StringConstraints,
    model_validator,
)

from toolrail.agent.conversation import Status
from toolrail.core.errors import Code
from toolrail.evals.matching import checked


def _listed(value: Any) -> Any:
    return value if isinstance(value, list) else [] if value is None else [value]


def _short_for(key: str) -> BeforeValidator:
    return BeforeValidator(lambda value: value if isinstance(value, dict) else {key: value})


Words = Annotated[str, StringConstraints(pattern=r"\S")]
Names = Annotated[list[Words], BeforeValidator(_listed)]
Expected = Annotated[Any, AfterValidator(checked)]
ExpectedFields = Annotated[dict[str, Any], AfterValidator(checked)]


class _Part(BaseModel):
    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)

    def gives(self, field: str) -> bool:
        """Tells a field that is null from one that is left out."""
        return field in self.model_fields_set


class CaseCaller(_Part):
    id: Words
    scopes: Names = Field(default_factory=list)
    scopes_of: Names = Field(default_factory=list)
    """Tools whose scopes the caller holds too."""


class RecordedCall(_Part):
    tool: str
    arguments: dict[str, Any] | str = Field(default_factory=dict)
    """Text is sent as it is, faults included."""


class RecordedTurn(_Part):
    text: str = ""
    calls: list[Annotated[RecordedCall, _short_for("tool")]] = Field(default_factory=list)


class CallPattern(_Part):
    tool: Words
    arguments: ExpectedFields | None = None
    """None fits any."""


class RecordedError(_Part):
    code: Code = "failed"
    message: str


class RecordedResult(CallPattern):
    result: Any = None
    error: Annotated[RecordedError, _short_for("message")] | None = None
    checked: bool = True
    """The result must pass the tool's own checks, as a real one would."""

    @model_validator(mode="after")
    def _has_one_outcome(self) -> Self:
        if self.gives("result") == (self.error is not None):
            raise ValueError("give either a result or an error")
        return self


class ExpectedCall(CallPattern):
    result: Expected = None
    error: Code | None = None
    """None expects success."""
    message: Expected = None
    after: Names = Field(default_factory=list)
    """Tools that must have been called before."""

    @model_validator(mode="after")
    def _can_be_checked(self) -> Self:
        if self.error is None and self.gives("message"):
            raise ValueError("a message is that of an error. Give its code as `error`")
        if self.error is not None and self.gives("result"):
            raise ValueError("expect either a result or an error")
        return self


class Expectation(_Part):
    calls: list[Annotated[ExpectedCall, _short_for("tool")]] | None = None
    """None allows any."""
    ordered: bool = False
    allow: Names = Field(default_factory=list)
    """Tools that may be called besides."""
    never: Annotated[list[Annotated[CallPattern, _short_for("tool")]], BeforeValidator(_listed)] = (
        Field(default_factory=list)
    )
    answer: Expected = None
    status: Status = "answered"

    @model_validator(mode="after")
    def _expects_something(self) -> Self:
        if self.calls is None and self.answer is None and not (self.never or self.gives("status")):
            raise ValueError("it expects nothing. Give calls ([] for none), never or answer")
        return self


class Settings(_Part):
    """A suite sets these for all its cases, and a case for itself."""

    name: Words | None = None
    description: str = ""
    instructions: str = ""
    caller: Annotated[CaseCaller, _short_for("id")] | None = None
    tools: Names | None = None
    """The only tools that exist for it."""
    approvals: Literal["wait", "approve", "reject"] = "wait"
    results: list[RecordedResult] = Field(default_factory=list)


class Case(Settings):
    name: Words
    request: Annotated[Names, Field(min_length=1)]
    """The user's messages. Each is sent once the last has been answered."""
    turns: list[Annotated[RecordedTurn, _short_for("text")]] = Field(default_factory=list)
    """What the model says when there is no live one."""
    expect: Expectation

    def within(self, suite: Settings) -> Self:
        inherited = {name: getattr(suite, name) for name in suite.model_fields_set}
        for name in self.model_fields_set:
            inherited.pop(name, None)
        return self.model_copy(update=inherited | {"results": self.results + suite.results})

from typing import Annotated, Literal

import pytest
from pydantic import AfterValidator, BaseModel, Field

from toolrail import Engine, Tool

PHONE = "请填写11位手机号。"
TAGS = "Give up to two tags"


def says(message, **constraints):
    return Field(json_schema_extra={"x-message": message}, **constraints)


class Guest(BaseModel):
    age: int = says("Guests are adults.", ge=18)
    name: str = ""


def book(
    phone: Annotated[str, says(PHONE, pattern=r"^\d{11}$")],
    tags: Annotated[list[str] | None, says(TAGS, max_length=2)] = None,
    guest: Annotated[Guest | None, says("Describe one guest.")] = None,
) -> None: ...


SCHEMA = {
    "properties": {
        "phone": {"type": "string", "pattern": r"^\d{11}$", "x-message": PHONE},
        "tags": {"type": "array", "items": {"type": "string"}, "maxItems": 2, "x-message": TAGS},
        "guest": {"$ref": "#/$defs/guest", "x-message": "Describe one guest."},
    },
    "required": ["phone"],
    "$defs": {
        "guest": {
            "type": "object",
            "properties": {
                "age": {"type": "integer", "minimum": 18, "x-message": "Guests are adults."},
                "name": {"type": "string"},
            },
        }
    },
}
GOOD = {"phone": "13800138000"}


@pytest.fixture(params=["function", "schema"])
def engine(request):
    schema = SCHEMA if request.param == "schema" else None
    return Engine([Tool(book, parameters=schema, effect="read")])


@pytest.mark.parametrize(
    ("sent", "sentence"),
    [
        ({"phone": "12"}, f"'phone' is not valid: {PHONE}"),
        ({}, f"'phone' is missing: {PHONE}"),
        (GOOD | {"tags": ["a"] * 3}, f"'tags' is not valid: {TAGS}."),
        (GOOD | {"tags": [1]}, f"'tags.0' is not valid: {TAGS}."),
        (GOOD | {"guest": 1}, "'guest' is not valid: Describe one guest."),
        (GOOD | {"guest": {"age": 3}}, "'guest.age' is not valid: Guests are adults."),
        (GOOD | {"guest": {"age": 30, "name": 1}}, "'guest.name' must be a string, got 1."),
    ],
)
async def test_a_field_speaks_for_itself(engine, sent, sentence):
    message = (await engine.call("book", sent)).error.message
    assert message == f"book did not run: {sentence} Correct that and call it again."


@pytest.mark.parametrize("dialect", ["openai-chat", "openai-responses", "anthropic", "gemini"])
@pytest.mark.parametrize("strict", [False, True])
def test_providers_never_see_it(engine, dialect, strict):
    exported = str(engine.schemas(dialect, strict=strict))
    assert not any(text in exported for text in ("x-message", PHONE, TAGS, "adults"))


async def test_a_validators_own_words_and_the_right_branch_of_a_union_win():
    def taken(name):
        raise ValueError("that name is taken")

    class Cat(BaseModel):
        kind: Literal["cat"]
        size: int = says("For cats.")

    class Dog(BaseModel):
        kind: Literal["dog"]
        size: int = says("For dogs.")

    def adopt(name: Annotated[str, AfterValidator(taken), says("Any text.")], pet: Cat | Dog): ...

    sent = {"name": "Rex", "pet": {"kind": "dog", "size": "big"}}
    message = (await Engine([adopt]).call("adopt", sent)).error.message
    assert "that name is taken" in message
    assert "'pet.size' is not valid: For dogs." in message

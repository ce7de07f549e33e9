"""The parts of a call and its result that go back to the provider, in forms that it accepts."""

import json
from base64 import b64encode
from collections.abc import Collection

from toolrail.core.result import Json, Result
from toolrail.dialects.calls import ModelCall
from toolrail.dialects.data import plain, sendable
from toolrail.dialects.readings import parse_object

COMMON_IMAGE_TYPES = ("image/png", "image/jpeg", "image/webp", "image/gif")


def call_name(call: ModelCall) -> str:
    """Providers refuse a history that holds a call with no name."""
    return sendable(call.name) or "unnamed"


def argument_text(call: ModelCall, result: Result) -> str:
    """The arguments as sent if they are a JSON object, else as repaired, else `{}`."""
    sent = call.arguments
    if not isinstance(sent, str):
        return json.dumps(plain(sent), ensure_ascii=False)
    if sent is result.arguments_json or parse_object(sent) is not None:
        return sent
    return sendable(result.arguments_json or "{}")


def argument_object(call: ModelCall, result: Result) -> Json:
    sent = call.arguments
    if isinstance(sent, str):
        return parse_object(argument_text(call, result)) or {}
    return sent


def encoded_images(result: Result, accepted: Collection[str]) -> list[tuple[str, str]]:
    """The media type and base64 text of each image. Any other type would fail the request."""
    return [
        (image.media_type, b64encode(image.data).decode())
        for image in result.images
        if image.media_type in accepted
    ]

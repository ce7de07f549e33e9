"""Each provider's address, key and request."""

from collections.abc import Callable
from typing import NamedTuple

from toolrail.core.result import Json
from toolrail.dialects import Dialect
from toolrail.models.base import Request

ANTHROPIC_VERSION = "2023-06-01"
ANTHROPIC_MAX_TOKENS = 8192
"""Anthropic takes no request without a limit."""


def _chat(request: Request, name: str, is_official: bool) -> Json:
    system = [{"role": "system", "content": request.system}] if request.system else []
    return {
        "model": name,
        "messages": [*system, *request.messages],
        "tools": request.tools or None,
        "tool_choice": _choice(request),
        # OpenAI's reasoning models refuse the older name, and many other servers the newer.
        "max_completion_tokens" if is_official else "max_tokens": request.max_tokens,
        "temperature": request.temperature,
        "logprobs": request.logprobs or None,
        "stream": True,
        "stream_options": {"include_usage": True},
    }


def _responses(request: Request, name: str, is_official: bool) -> Json:
    return {
        "model": name,
        "instructions": request.system or None,
        "input": request.messages,
        "tools": request.tools or None,
        "tool_choice": _choice(request),
        "max_output_tokens": request.max_tokens,
        "temperature": request.temperature,
        "include": ["message.output_text.logprobs"] if request.logprobs else None,
        "stream": True,
    }


def _anthropic(request: Request, name: str, is_official: bool) -> Json:
    choice = _choice(request)
    return {
        "model": name,
        "system": request.system or None,
        "messages": request.messages,
        "tools": request.tools or None,
        "tool_choice": choice and {"type": "any" if choice == "required" else choice},
        "max_tokens": request.max_tokens or ANTHROPIC_MAX_TOKENS,
        "temperature": request.temperature,
        "stream": True,
    }


def _gemini(request: Request, name: str, is_official: bool) -> Json:
    choice = _choice(request)
    mode = {"mode": "ANY" if choice == "required" else "NONE"}
    settings = {
        "maxOutputTokens": request.max_tokens,
        "temperature": request.temperature,
        "responseLogprobs": request.logprobs or None,
    }
    return {
        "systemInstruction": {"parts": [{"text": request.system}]} if request.system else None,
        "contents": request.messages,
        "tools": request.tools or None,
        "toolConfig": choice and {"functionCallingConfig": mode},
        "generationConfig": {k: v for k, v in settings.items() if v is not None} or None,
    }


def _choice(request: Request) -> str | None:
    """Providers refuse a choice with no tools to choose from."""
    return request.tool_choice if request.tools and request.tool_choice != "auto" else None


class Provider(NamedTuple):
    dialect: Dialect
    base_url: str
    version: str
    """The part of the path that its SDK's base URL leaves out."""
    path: str
    url_variable: str
    key_variables: tuple[str, ...]
    key_header: tuple[str, str]
    body: Callable[[Request, str, bool], Json]
    """A field that is None is left out."""
    headers: tuple[tuple[str, str], ...] = ()


_OPENAI = Provider(
    dialect="openai-chat",
    base_url="https://api.openai.com/v1",
    version="",
    path="/chat/completions",
    url_variable="OPENAI_BASE_URL",
    key_variables=("OPENAI_API_KEY",),
    key_header=("authorization", "Bearer "),
    body=_chat,
)
PROVIDERS = {
    "openai": _OPENAI,
    "openai-responses": _OPENAI._replace(
        dialect="openai-responses", path="/responses", body=_responses
    ),
    "anthropic": Provider(
        dialect="anthropic",
        base_url="https://api.anthropic.com",
        version="/v1",
        path="/messages",
        url_variable="ANTHROPIC_BASE_URL",
        key_variables=("ANTHROPIC_API_KEY",),
        key_header=("x-api-key", ""),
        body=_anthropic,
        headers=(("anthropic-version", ANTHROPIC_VERSION),),
    ),
    "gemini": Provider(
        dialect="gemini",
        base_url="https://generativelanguage.googleapis.com",
        version="/v1beta",
        path="/models/{name}:streamGenerateContent",
        url_variable="GOOGLE_GEMINI_BASE_URL",
        key_variables=("GOOGLE_API_KEY", "GEMINI_API_KEY"),
        key_header=("x-goog-api-key", ""),
        body=_gemini,
    ),
}

"""Tools for a model that has no calls of its own."""

from dataclasses import replace

from toolrail.core.result import Json
from toolrail.dialects import text_prompt
from toolrail.dialects.text_prompt import Format
from toolrail.models.base import Model, Request, Response


class TextModel(Model):
    """Lists the tools in the system's message, so that the model writes its calls as text.

    `format` is the one that it is asked for. Calls are read in all three.
    """

    dialect = "text"

    def __init__(self, model: Model, format: Format = "hermes") -> None:
        text_prompt.check_format(format)
        self.name, self.prices = model.name, model.prices
        self._model = model
        self._format = format

    def stream(self, request: Request) -> Response:
        tools = () if request.tool_choice == "none" else request.tools
        parts = [request.system, text_prompt.prompt(tools, format=self._format)]
        if tools and request.tool_choice == "required":
            parts.append("You must call a tool now.")
        messages = request.messages
        if self._model.dialect == "gemini":
            messages = list(map(_for_gemini, messages))
        system = "\n\n".join(filter(None, parts))
        return self._model.stream(replace(request, messages=messages, tools=(), system=system))


def _for_gemini(message: Json) -> Json:
    role = "model" if message["role"] == "assistant" else "user"
    return {"role": role, "parts": [{"text": message["content"]}]}

"""Stands before the agent's model: the only place where the SDK shows a turn before judging it."""

from collections.abc import AsyncIterator
from typing import Any

from agents import Model, ModelResponse

from toolrail.adapters.openai_agents.step import Step

_ASKING = ("get_response", "stream_response", "_reports_dispatch")


class WatchedModel(Model):
    def __init__(self, model: Model) -> None:
        self.watched = model
        for name, member in vars(Model).items():
            if callable(member) and not name.startswith("__") and name not in _ASKING:
                setattr(self, name, getattr(model, name))

    def __getattr__(self, name: str) -> Any:
        if name == "watched":  # while it is being copied
            raise AttributeError(name)
        return getattr(self.watched, name)

    async def get_response(self, *args: Any, **options: Any) -> ModelResponse:
        step, request = await _prepared(args, options)
        response = await self.watched.get_response(**request)
        if step is not None:
            response.output = await step.hear(response.output, response.response_id)
        return response

    async def stream_response(self, *args: Any, **options: Any) -> AsyncIterator[Any]:
        step, request = await _prepared(args, options)
        done, events = [], self.watched.stream_response(**request)
        try:
            async for event in events:
                if event.type == "response.output_item.done":
                    done.append(event.item)
                elif event.type == "response.completed" and step is not None:
                    response = event.response
                    response.output = await step.hear(response.output or done, response.id)
                yield event
        finally:
            if close := getattr(events, "aclose", None):
                await close()


_POSITIONAL = (
    *("system_instructions", "input", "model_settings", "tools"),
    *("output_schema", "handoffs", "tracing"),
)


async def _prepared(args: tuple[Any, ...], options: dict[str, Any]) -> tuple[Step | None, Any]:
    request = {**dict(zip(_POSITIONAL, args, strict=False)), **options}
    step = Step.among(request["tools"])
    if step is not None:
        await step.prepare(request)
    return step, request

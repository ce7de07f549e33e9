from pydantic_ai import Agent, DeferredToolRequests, ModelMessagesTypeAdapter, Tool
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider

from benchmarks.gauntlet.drivers import MODEL, Driver, Reply, may_use
from benchmarks.gauntlet.shop import NEEDS_APPROVAL
from toolrail.adapters.pydantic_ai import Toolrail, wrap


class App(Driver):
    DISTRIBUTIONS = ("pydantic-ai-slim",)

    def __init__(self, *args, **options):
        super().__init__(*args, **options)
        self.history = []
        self.agent = Agent(
            OpenAIChatModel(MODEL, provider=OpenAIProvider(openai_client=self.client)),
            name="shop",
            output_type=[str, DeferredToolRequests],
            tools=[_own(function) for function in self.functions],
            capabilities=[Toolrail(self.engine, **self.settings)] if self.engine else [],
        )

    wrap = staticmethod(wrap)

    async def ask(self, prompt):
        return await self.run(prompt, message_history=self.history)

    async def resume(self, paused, approved=True):
        saved, requests = paused
        approvals = {call.tool_call_id: approved for call in requests.approvals}
        return await self.run(
            message_history=ModelMessagesTypeAdapter.validate_json(saved),
            deferred_tool_results=requests.build_results(approvals=approvals),
        )

    async def run(self, prompt=None, **options):
        handler = _drain if self.stream else None
        result = await self.agent.run(
            prompt, deps=self.user, event_stream_handler=handler, **options
        )
        if isinstance(result.output, DeferredToolRequests):
            asked = tuple(call.tool_name for call in result.output.approvals)
            return Reply(None, (result.all_messages_json(), result.output), asked)
        self.history = result.all_messages()
        return Reply(result.output)


async def _drain(_, events):
    async for _ in events:
        pass


def _own(function):
    async def prepare(ctx, definition):
        return definition if may_use(ctx.deps, definition.name) else None

    return Tool(function, prepare=prepare, requires_approval=function.__name__ in NEEDS_APPROVAL)

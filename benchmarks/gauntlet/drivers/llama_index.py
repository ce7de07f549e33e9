import json

from llama_index.core.agent.workflow import FunctionAgent
from llama_index.core.memory import ChatMemoryBuffer
from llama_index.core.tools import FunctionTool
from llama_index.core.workflow import Context, HumanResponseEvent, InputRequiredEvent
from llama_index.llms.openai import OpenAI

from benchmarks.gauntlet.drivers import MODEL, Driver, Reply, may_use
from benchmarks.gauntlet.shop import NEEDS_APPROVAL
from toolrail.adapters.llama_index import ToolrailAgent, wrap


class App(Driver):
    DISTRIBUTIONS = ("llama-index-core", "llama-index-llms-openai")

    def __init__(self, *args, **options):
        super().__init__(*args, **options)
        self.llm = OpenAI(MODEL, api_key="none", max_retries=0, async_openai_client=self.client)
        self.history = []

    wrap = staticmethod(wrap)

    def build(self):
        tools = [_own(f) for f in self.functions if may_use(self.user, f.__name__)]
        options = {"llm": self.llm, "tools": tools, "streaming": self.stream}
        if self.engine:
            return ToolrailAgent(engine=self.engine, **self.settings, **options)
        return FunctionAgent(**options)

    async def ask(self, prompt):
        agent = self.build()
        ctx = Context(agent)
        await ctx.store.set("context", self.user)
        return await self.follow(agent.run(prompt, ctx=ctx, chat_history=list(self.history)))

    async def resume(self, paused, approved=True):
        agent, (saved, messages, id) = self.build(), paused
        ctx = Context.from_dict(agent, json.loads(saved))
        await ctx.store.set("context", self.user)
        handler = agent.run(ctx=ctx)
        await handler.ctx.store.set("memory", ChatMemoryBuffer.from_defaults([*messages], self.llm))
        handler.ctx.send_event(HumanResponseEvent(approval_id=id, approved=approved))
        return await self.follow(handler, id)

    async def follow(self, handler, answered=None):
        store = handler.ctx.store
        try:
            async for event in handler.stream_events():
                if isinstance(event, InputRequiredEvent) and event.approval_id != answered:
                    messages = await (await store.get("memory")).aget_all()
                    await store.set("memory", None)  # a context cannot save it
                    paused = (json.dumps(handler.ctx.to_dict()), messages, event.approval_id)
                    return Reply(None, paused, (event.name,))
            text = str(await handler)
        finally:
            if not handler.is_done():
                await handler.cancel_run()
        self.history = await (await store.get("memory")).aget_all()
        return Reply(text)


def _own(function):
    tool = FunctionTool.from_defaults(function)
    if (name := function.__name__) not in NEEDS_APPROVAL:
        return tool

    async def gated(ctx: Context, **arguments):
        question = InputRequiredEvent(approval_id=name, name=name)
        reply = await ctx.wait_for_event(HumanResponseEvent, question, name)
        return await function(**arguments) if reply.approved else "It was rejected."

    return FunctionTool(async_fn=gated, metadata=tool.metadata)

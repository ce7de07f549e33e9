from agents import Agent, OpenAIChatCompletionsModel, Runner, RunState, function_tool

from benchmarks.gauntlet.drivers import MODEL, Driver, Reply, may_use
from benchmarks.gauntlet.shop import NEEDS_APPROVAL
from toolrail.adapters.openai_agents import ToolrailAgent, wrap


class App(Driver):
    DISTRIBUTIONS = ("openai-agents",)

    def __init__(self, *args, **options):
        super().__init__(*args, **options)
        self.history = []
        model = OpenAIChatCompletionsModel(MODEL, self.client)
        tools = [_own(function) for function in self.functions]
        if self.engine:
            self.agent = ToolrailAgent(
                "shop", model=model, tools=tools, engine=self.engine, **self.settings
            )
        else:
            self.agent = Agent("shop", model=model, tools=tools)

    @staticmethod
    def wrap(functions, **options):
        return wrap(map(function_tool, functions), **options)

    async def ask(self, prompt):
        request = [*self.history, {"role": "user", "content": prompt}]
        return await self.run(request, context=self.user)

    async def resume(self, paused, approved=True):
        state = await RunState.from_string(self.agent, paused, context_override=self.user)
        for interruption in state.get_interruptions():
            (state.approve if approved else state.reject)(interruption)
        return await self.run(state)

    async def run(self, request, **options):
        if self.stream:
            result = Runner.run_streamed(self.agent, request, **options)
            async for _ in result.stream_events():
                pass
        else:
            result = await Runner.run(self.agent, request, **options)
        if result.interruptions:
            asked = tuple(interruption.name for interruption in result.interruptions)
            return Reply(None, result.to_state().to_string(), asked)
        self.history = result.to_input_list()
        return Reply(result.final_output)


def _own(function):
    name = function.__name__
    return function_tool(
        function,
        needs_approval=name in NEEDS_APPROVAL,
        is_enabled=lambda run, _: may_use(run.context, name),
    )

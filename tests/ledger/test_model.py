"""Random histories of one tool, with the ledger held to the model after every step."""

import asyncio
import logging
import tempfile

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

from tests.ledger.model import Model
from tests.support import code, said
from toolrail import Context, Engine, ToolError, tool
from toolrail.policies import Once
from toolrail.testing import FakeClock

CALLS = st.tuples(
    st.sampled_from("AB"),
    st.sampled_from([10, 11]),
    st.sampled_from(["pays", "pays", "declines", "drops"]),
)


class LedgerMachine(RuleBasedStateMachine):
    durable = False

    @initialize(once=st.booleans())
    def open(self, once):
        self.model, self.turns, self.payments, self.clock = Model(once), [], 0, FakeClock()
        self.runner, self.folder = asyncio.Runner(), tempfile.TemporaryDirectory()
        logging.disable(logging.ERROR)

        @tool(effect="write", policies=[Once("{order}")] if once else [])
        async def pay(order: str, amount: int, ctx: Context) -> int:
            self.clock.elapsed += 1  # so that the ledger's "oldest" is never a tie
            behaviour = ctx.deps[ctx._call.position][2]
            if behaviour == "declines":
                raise ToolError("Declined.")
            self.payments += 1
            if behaviour == "drops":
                raise ConnectionResetError
            return self.payments

        @tool(effect="read")
        async def hang_up() -> None:
            self.turn.cancel()
            await asyncio.Event().wait()

        url = f"sqlite:///{self.folder.name}/store.db" if self.durable else None
        self.engine = Engine([pay, hang_up], url, clock=self.clock)

    def teardown(self):
        logging.disable(logging.NOTSET)
        if hasattr(self, "engine"):
            with self.folder, self.runner:
                self.runner.run(self.engine.aclose())

    @rule(
        session=st.sampled_from("sst"),
        calls=st.lists(CALLS, min_size=1, max_size=3),
        reaches_model=st.booleans(),
    )
    def new_turn(self, session, calls, reaches_model):
        self.turns.append((session, calls))
        self.hand_in(len(self.turns) - 1, reaches_model)

    @precondition(lambda self: self.turns)
    @rule(data=st.data(), reaches_model=st.booleans())
    def old_turn(self, data, reaches_model):
        self.hand_in(data.draw(st.integers(0, len(self.turns) - 1)), reaches_model)

    def hand_in(self, number, reaches_model):
        id, calls = self.turns[number]
        script = [("pay", {"order": order, "amount": amount}) for order, amount, _ in calls]
        response = said(*script, *([] if reaches_model else [("hang_up", {})]))

        async def respond():
            session = self.engine.session(id, deps=calls)
            self.turn = asyncio.create_task(session.respond(response, turn_id=str(number)))
            await asyncio.wait([self.turn])

        self.runner.run(respond())
        expected = self.model.turn(number, id, calls, reaches_model)
        if reaches_model:
            assert [(code(r), r.value) for r in self.turn.result().results] == expected

    @precondition(lambda self: self.doubts())
    @rule(took_effect=st.booleans())
    def settle(self, took_effect):
        run, write = self.doubts()[0], self.runner.run(self.engine.ledger.unknown())[0]
        self.runner.run(
            self.engine.ledger.settle(
                write.id, took_effect=took_effect, value=run.receipt, by="ann"
            )
        )
        run.code = "ok" if took_effect else "cleared"

    @precondition(lambda self: self.key_holders())
    @rule()
    def release(self):
        write = self.runner.run(self.engine.ledger.once_keys("pay"))[0]
        self.runner.run(self.engine.ledger.release(write.id, by="ann"))
        self.key_holders()[0].key = None

    @rule()
    def restart_an_hour_later(self):
        self.runner.run(self.engine.aclose())
        self.clock.elapsed += 3600

    @invariant()
    def the_books_agree(self):
        assert self.payments == self.model.payments
        listed = self.runner.run(self.engine.ledger.unknown())
        assert [(w.session_id, *w.arguments.values()) for w in listed] == [
            (run.session, *run.arguments) for run in self.doubts()
        ]

    def doubts(self):
        return [run for run in self.model.runs if run.code == "outcome_unknown"]

    def key_holders(self):
        return [run for run in self.model.runs if run.code == "ok" and run.key]


class DurableLedgerMachine(LedgerMachine):
    durable = True


TestInMemory = LedgerMachine.TestCase
TestInMemory.settings = settings(max_examples=80, stateful_step_count=25)
TestOnSqlite = DurableLedgerMachine.TestCase
TestOnSqlite.settings = settings(max_examples=12, stateful_step_count=25)

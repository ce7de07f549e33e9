"""A plan's steps as they run: fill in the references, test the condition, fan out."""

from collections import Counter
from collections.abc import Iterator
from functools import cached_property
from typing import TYPE_CHECKING, Any

from toolrail.builtins.plans.conditions import holds
from toolrail.core.call import Call
from toolrail.core.errors import Refusal
from toolrail.core.result import Result
from toolrail.engine.flow import Dependent, part, refused
from toolrail.engine.inner import InnerCall, PassedOver
from toolrail.engine.scheduler import Scheduler
from toolrail.results.references import Reference, Template, exact
from toolrail.store.ledger import digest

if TYPE_CHECKING:
    from toolrail.builtins.plans.running import Plan

STEP = "step_"
ITEM = "item"


class Step(Dependent):
    id: str
    plan: "Plan"
    call: InnerCall
    template: Template
    items: Template | None = None
    condition: Template | None = None
    parts: "list[Item] | None" = None
    """Its calls, once it has fanned out."""
    _item: Any = None
    _filling: Call

    @property
    def label(self) -> str:
        return self.id

    @cached_property
    def data(self) -> Any:
        return exact(self.result.content) if self.result else None

    def references(self) -> Iterator[tuple[Reference, str]]:
        for template in (self.template, self.items, self.condition):
            for reference, argument, _, _ in template.holes if template else ():
                yield reference, argument

    async def run(self, call: Call) -> Result:
        own = self.call
        refusal = self.unmet() if self.required else None
        if self.items is not None and refusal is None:
            try:
                self.parts = self._fan_out(self.items)
            except Refusal as error:
                refusal = refused(own, error)
            else:
                await Scheduler().run_jobs(self.parts)
                self.result = self.summed_up()
                return self.result
        refusal = refusal or self.prepare(own, None)
        self.result = await self.plan.make(self.route, own, self.id, refusal, self.place)
        return self.result

    def unmet(self) -> Result | None:
        refusal = super().unmet()
        if refusal is not None:
            failed = [step for step in self.required if step.result and not step.result.ok]
            if all(isinstance(step.result, PassedOver) for step in failed):
                return PassedOver.of(
                    self.call, f"it depends on {failed[0].label}, which was skipped."
                )
        return refusal

    def prepare(self, call: Call, item: Any) -> Result | None:
        """Give the call its arguments, or say why it does not run."""
        self._filling, self._item, limit = call, item, self.plan.argument_bytes
        try:
            if self.condition is not None:
                self.condition.fill(self._tested_value, limit)
                if not holds(self.condition.data):
                    return PassedOver.of(call, "its condition does not hold.")
            call.sent = call.raw = self.template.fill(self._value, limit)
        except Refusal as refusal:
            return refused(call, refusal)
        return None

    def summed_up(self) -> Result:
        """The items' results as one. Those whose condition does not hold are left out."""
        results = [
            i.result for i in self.parts or () if i.result and type(i.result) is not PassedOver
        ]
        errors = [result.error for result in results if result.error]
        if errors:
            waits = any(error.code == "pending_approval" for error in errors)
            message = f"{len(errors)} of its {len(results)} calls gave no value; see items."
            return self.call.fail("pending_approval" if waits else errors[0].code, message)
        whole = self.call.answer(None, f"[{','.join(result.content for result in results)}]")
        whole.degraded = any(result.degraded for result in results)
        whole.notes = tuple({note: None for result in results for note in result.notes})
        whole.images = tuple(image for result in results for image in result.images)
        return whole

    def _fan_out(self, items: Template) -> "list[Item]":
        plan, limits = self.plan, self.plan.inner.runtime.limits
        self._filling = self.call
        items.fill(self._tested_value, limits.turn_bytes)
        listed = items.data["for_each"]
        if type(listed) is not list:
            raise Refusal("invalid_arguments", "for_each does not refer to a list.")
        if len(listed) > limits.plan_steps or plan.calls + len(listed) > limits.plan_calls:
            raise Refusal(
                "too_large",
                f"a step takes {limits.plan_steps} items, and a plan {limits.plan_calls} calls.",
            )
        plan.calls += len(listed)
        parts, seen = [], Counter[str]()
        for index, item in enumerate(listed):
            call = plan.inner.call(f"{self.id}.{index}", self.call.name, self.route, None)
            call.inputs = self.call.inputs
            parts.append(each := Item(self.route, call, index))
            each.step, each.item, each.seen = self, item, seen
        return parts

    def _value(self, reference: Reference, argument: str) -> Any:
        name = reference.name
        if name == ITEM:
            return part(self._item, reference, argument)
        if step := self.plan.step(name) if name[0] == "s" else None:
            return part(step.data, reference, argument)
        order = (*self.plan.inner.order, self.place)
        return self.plan.entries.value(reference, self._filling, argument, order)

    def _tested_value(self, reference: Reference, argument: str) -> Any:
        """What a plan branches on, the model can work out from the steps that ran."""
        secrets = self._filling.secrets
        value = self._value(reference, argument)
        if self._filling.secrets is not secrets:
            reason = f"{reference.text:.200} is private, so it can only be an argument."
            raise Refusal("denied", reason)
        return value


class Item(Dependent):
    step: Step
    call: InnerCall
    item: Any
    seen: Counter[str]

    async def run(self, call: Call) -> Result:
        step, own, label = self.step, self.call, ""
        refusal = step.prepare(own, self.item)
        if step.plan.progress is not None:
            # By its arguments, not its index: the list may be another when the plan resumes.
            arguments = digest(str(own.sent).encode())
            self.seen[arguments] += 1
            label = f"{step.id}/{arguments}/{self.seen[arguments]}"
        self.result = await step.plan.make(self.route, own, label, refusal, step.place, self.place)
        return self.result

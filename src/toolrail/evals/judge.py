"""A scorer that has a second model rate each call."""

from toolrail.engine.engine import Engine
from toolrail.evals.attempt import Attempt, Made
from toolrail.evals.cases import Case
from toolrail.evals.scoring import Score, Scorer
from toolrail.models import Model, connect
from toolrail.observe import verdicts
from toolrail.observe.fields import Declarations
from toolrail.observe.redaction import Redactor
from toolrail.observe.tally import UNKNOWN
from toolrail.results.encode import encode


def judge(model: str | Model, engine: Engine) -> dict[str, Scorer]:
    """For `evaluate(scorers=)`: the share of a case's calls that make sense for its request.

    A call that makes none fails its case, and so does one that gets no readable verdict.
    """
    client = connect(model) if isinstance(model, str) else model
    return {f"judge {client.name} ({verdicts.LABEL})": _Judge(client, engine)}


class _Judge:
    def __init__(self, model: Model, engine: Engine) -> None:
        self._model, self._runtime = model, engine._runtime
        # Those of all tools, since a case may pass one tool's secret on to another.
        self._fields = Declarations(self._runtime.events.declared).secrets(UNKNOWN, True)

    async def __call__(self, case: Case, attempt: Attempt) -> Score | None:
        calls = [made for made in attempt.calls if made.by_model and made.tool in attempt.tools]
        if not calls:
            return None
        redactor = Redactor()
        for made in attempt.calls:
            redactor.learn(list(made.private))
            redactor.masked(encode(made.arguments), self._fields)
            redactor.prose(made.unread, self._fields)
            redactor.masked(made.result.content, self._fields)
        problems = [await self._problem(case, attempt, made, redactor) for made in calls]
        found = [problem for problem in problems if problem]
        return Score(1 - len(found) / len(calls), found)

    async def _problem(
        self, case: Case, attempt: Attempt, made: Made, redactor: Redactor
    ) -> str | None:
        tool = attempt.tools[made.tool]
        description = self._runtime.parameters(self._runtime.tools[made.tool]).description
        try:
            about = verdicts.question(
                case.request, tool, description, encode(made.arguments), self._fields, redactor
            )
            verdict = await verdicts.ask(self._model, about)
        except verdicts.NoVerdict as error:
            return f"{made.tool} has no verdict: {error}"
        if verdict.makes_sense:
            return None
        return f"{made.tool} makes no sense here ({verdicts.LABEL}): {verdict.reason}"

"""The promise for declared writes in a session, as plainly as it can be put."""

from dataclasses import dataclass

ENDINGS = {"pays": "ok", "declines": "failed", "drops": "outcome_unknown"}


@dataclass(eq=False)
class Run:
    session: str
    arguments: tuple[str, int]
    code: str
    """What is known of it: a result's code, or "cleared"."""
    receipt: int
    heard: bool = False
    key: str | None = None
    successor: "Run | None" = None
    """What ran in its place, once it was cleared."""

    @property
    def may_stand(self):
        return self.code in ("ok", "outcome_unknown")


class Model:
    def __init__(self, once):
        self.once, self.runs, self.payments = once, [], 0
        self.about = {}
        """For each turn and position, the run that its call was told about."""

    def turn(self, number, session, calls, reaches_model):
        """The code and receipt of each `(order, amount, behaviour)`."""
        results, answered, told, previous, halted = [], [], [], None, False
        for position, (order, amount, behaviour) in enumerate(calls):
            arguments, run = (order, amount), self._earlier(number, position)
            if run and run.arguments == arguments and run.code != "cleared":
                code = run.code
            elif halted or previous == arguments:
                code, run = "skipped" if halted else "duplicate", None
            elif run and run.may_stand:
                code = "skipped"
            else:
                cleared = run if run and run.arguments == arguments else None
                code, run = self._call(session, arguments, behaviour, answered, cleared)
                if run and not (cleared and code == "skipped"):
                    self.about[number, position] = run
            if run and code != "skipped":
                previous = arguments
                answered.append(run)
            if run and (code != "skipped" or run.code == "ok"):
                told.append(run)
            halted |= code == "outcome_unknown"
            results.append((code, run.receipt if code == "ok" else None))
        for run in told:
            run.heard = reaches_model and run.code != "outcome_unknown"
        return results

    def _earlier(self, number, position):
        run = self.about.get((number, position))
        while run and run.successor:
            run = run.successor
        return run

    def _call(self, session, arguments, behaviour, answered, cleared):
        key = arguments[0] if self.once else None
        unheard = [
            run
            for run in self.runs
            if run.session == session and not (run.heard or run.successor or run in answered)
        ]
        for run in () if cleared else unheard:
            if run.arguments == arguments and run.code != "cleared":
                return run.code, run
        for run in unheard:
            if run.may_stand and run.key in (None, key):
                return "skipped", run
        for run in self.runs:
            if key and run.key == key and run.may_stand:
                return ("duplicate" if run.code == "ok" else "outcome_unknown"), None
        self.payments += behaviour != "declines"
        new = Run(session, arguments, ENDINGS[behaviour], self.payments, key=key)
        self.runs.append(new)
        if cleared := cleared or next((r for r in unheard if r.arguments == arguments), None):
            cleared.successor = new
        return new.code, new

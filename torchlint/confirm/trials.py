"""Try the snippets of one finding until one gives a verdict, then run its fix as a control."""

from collections.abc import Sequence
from dataclasses import dataclass

from torchlint.confirm.child.plan import CONFIRMED, INCONCLUSIVE, Answer, Snippet
from torchlint.confirm.routes import Route, routes
from torchlint.confirm.runner import Runner
from torchlint.confirm.snippets import snippet
from torchlint.confirm.subjects import Subject
from torchlint.engine.diagnostic import Confirmation
from torchlint.engine.runtime import with_room
from torchlint.fixes.edit import Edit

_STAND_INS_SHOWN = 3


@dataclass(frozen=True)
class Limits:
    """For each snippet."""

    seconds: float = 20
    megabytes: int = 4096


@dataclass
class Trial:
    route: Route
    answer: Answer
    snippet: Snippet


class Trials:
    def __init__(self, runner: Runner, limits: Limits) -> None:
        self._runner, self._limits = runner, limits

    def judge(self, subject: Subject) -> tuple[Confirmation, Trial]:
        trial = self.best(subject)
        answer, fix = trial.answer, subject.finding.fix
        verdict, evidence = answer["verdict"], answer["evidence"]
        if verdict == CONFIRMED and fix:
            control = self._run(
                subject, trial.route, fix.edits, trial.snippet["has_launcher"]
            ).answer
            if control["verdict"] == CONFIRMED:
                evidence += "; the fix alone does not end it"
                if answer["stand_ins"]:
                    verdict, evidence = INCONCLUSIVE, f"{evidence}, so a stand-in may be the cause"
            elif control["ran_clean"]:
                evidence += "; with the fix, the symptom is gone"
        if stand_ins := answer["stand_ins"]:
            more = len(stand_ins) - _STAND_INS_SHOWN
            listed = ", ".join(stand_ins[:_STAND_INS_SHOWN]) + f" and {more} more" * (more > 0)
            evidence += f" (stand-ins for {listed})"
        return Confirmation(verdict, answer["device"] or None, evidence), trial

    def best(self, subject: Subject, edits: Sequence[Edit] = ()) -> Trial:
        """The first trial with a verdict, or else the one that came closest."""
        tried = []
        for route in routes(subject):
            trial = self._run(subject, route, edits)
            if trial.answer["launched"] and not trial.answer["on_its_way"]:
                alone = self._run(subject, route, edits, has_launcher=False)
                trial = alone if alone.answer["on_its_way"] else trial
            if _is_last_word(trial.answer):
                return trial
            tried.append(trial)
        return min(tried, key=lambda each: not each.answer["on_its_way"])

    def _run(
        self, subject: Subject, route: Route, edits: Sequence[Edit], has_launcher: bool = True
    ) -> Trial:
        built = with_room(lambda: snippet(subject, route, edits))
        built["device"] = self._runner.device_for(built).kind
        built["simulate"] = built["simulate"] and built["device"] == "cpu"
        built["has_launcher"] = has_launcher
        built["seconds"], built["megabytes"] = self._limits.seconds, self._limits.megabytes
        return Trial(route, self._runner.run(built), built)


def _is_last_word(answer: Answer) -> bool:
    """The next route leaves the script out, and with it what may have prevented the symptom."""
    may_prevent = answer["ran_clean"] or answer["is_partial"]
    return answer["verdict"] != INCONCLUSIVE or (answer["on_its_way"] and may_prevent)

"""Give each finding of a run its verdict."""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from torchlint.confirm.child.plan import INCONCLUSIVE, Plan
from torchlint.confirm.command import run_command, words_of
from torchlint.confirm.runner import started
from torchlint.confirm.script import Keeper
from torchlint.confirm.snippets import Texts, question
from torchlint.confirm.subjects import Subject, subjects_in
from torchlint.confirm.trials import Limits, Trials
from torchlint.engine.catalog import catalog
from torchlint.engine.diagnostic import NOT_CHECKED, Confirmation, Diagnostic
from torchlint.engine.outcome import Job, Outcome
from torchlint.engine.runtime import with_room
from torchlint.syntax.source import SourceError

Verdicts = dict[Diagnostic, Confirmation]
OnProgress = Callable[[int, int], None]

_NO_SYMPTOM = Confirmation(INCONCLUSIVE, None, "this rule has no symptom that a run can show")
_CHANGED = Confirmation(INCONCLUSIVE, None, "the file has changed since it was checked")


@dataclass(frozen=True)
class Request:
    command: str | None = None  # None to build snippets
    python: str | None = None
    device: str = "auto"
    keep: Path | None = None
    seconds: float | None = None
    megabytes: int | None = None
    on_progress: OnProgress = field(default=lambda done, total: None)


def confirm(jobs: Sequence[Job], outcomes: Sequence[Outcome], request: Request) -> None:
    """Fill in `confirmation`. Raises `UsageError` where the request cannot be met."""
    subjects = subjects_of(jobs, outcomes)
    if request.command is None:
        total = sum(len(_observable(outcome)) for outcome in outcomes)
        verdicts = _by_snippets(subjects, total, request)
    else:
        verdicts = _by_command(subjects, words_of(request.command), request)
    for outcome in outcomes:
        outcome.diagnostics = [
            replace(each, confirmation=verdicts.get(each) or _without_a_run(each))
            for each in outcome.diagnostics
        ]


def _without_a_run(found: Diagnostic) -> Confirmation | None:
    if found.code in NOT_CHECKED:
        return None
    return _CHANGED if catalog()[found.code].symptom else _NO_SYMPTOM


def _observable(outcome: Outcome) -> list[Diagnostic]:
    return [each for each in outcome.diagnostics if catalog()[each.code].symptom]


def subjects_of(jobs: Sequence[Job], outcomes: Sequence[Outcome]) -> Iterator[Subject]:
    for job, outcome in zip(jobs, outcomes, strict=True):
        if found := _observable(outcome):
            importers = [each.path for each in outcomes if each.consulted.get(str(job.path))]
            yield from _subjects_in(job, found, importers)


def _subjects_in(job: Job, found: list[Diagnostic], importers: list[Path]) -> list[Subject]:
    try:
        return with_room(lambda: list(subjects_in(job, found, importers)))
    except SourceError:
        return []


def _by_snippets(subjects: Iterator[Subject], total: int, request: Request) -> Verdicts:
    limits = Limits(request.seconds or Limits.seconds, request.megabytes or Limits.megabytes)
    keeper = Keeper(request.keep) if request.keep else None
    verdicts: Verdicts = {}
    with started(request.python, request.device) as runner:
        trials = Trials(runner, limits)
        for subject in subjects:
            request.on_progress(len(verdicts), total)
            verdicts[subject.diagnostic], trial = trials.judge(subject)
            if keeper:
                keeper.keep(trial.snippet, trial.answer["files"], subject.diagnostic)
    return verdicts


def _by_command(subjects: Iterator[Subject], words: list[str], request: Request) -> Verdicts:
    is_python = re.fullmatch(r"python[\d.]*", os.path.basename(words[0]))
    with started(request.python or (words[0] if is_python else None), request.device) as runner:
        device = runner.device
    if request.python and is_python and not os.path.dirname(words[0]):
        words = [runner.python, *words[1:]]
    plan = Plan(questions=[], device=device.kind, simulate=False)
    found: list[Diagnostic] = []
    verdicts: Verdicts = {}
    for subject in subjects:
        if subject.node.source.cells:
            reason = "--confirm-with cannot put probes into a notebook; --confirm can"
            verdicts[subject.diagnostic] = Confirmation(INCONCLUSIVE, None, reason)
            continue
        plan["questions"].append(question(subject, len(found), Texts(), os.path.realpath))
        plan["simulate"] |= subject.needs_gpu and device.kind == "cpu"
        found.append(subject.diagnostic)
    if found:
        answers = run_command(words, plan, device, request.seconds, request.on_progress)
        verdicts.update(zip(found, answers, strict=True))
    return verdicts

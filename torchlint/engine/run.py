"""Get the outcomes of many jobs: from the cache where it has them, else by doing them."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

from torchlint.engine.cache import Cache
from torchlint.engine.outcome import Action, Job, Outcome
from torchlint.engine.runtime import set_aside_code
from torchlint.engine.stored import Digests

# Below this much source, starting processes costs more than it saves.
_PARALLEL_BYTES = 100_000
_MOST_ROUNDS = 10


def run_jobs(
    jobs: Sequence[Job],
    cache: Cache | None = None,
    processes: int | None = None,
    on_progress: Callable[[int, int], None] = lambda done, total: None,
    keeps_consulted: bool = False,
) -> list[Outcome]:
    """The outcomes in the order of the jobs. Raises `UsageError` for a wrong rule code."""

    def lightened(job: Job, outcome: Outcome) -> Outcome:
        """In a large project, the lists of what each file depends on would take gigabytes."""
        is_needed = keeps_consulted or (job.write and job.action is not Action.CHECK)
        return outcome if is_needed else replace(outcome, consulted={})

    remembered = ((job, _remembered(job, cache)) for job in jobs)
    outcomes = {job.path: lightened(job, found) for job, found in remembered if found}
    pending = [job for job in jobs if job.path not in outcomes]
    for _ in range(_MOST_ROUNDS):
        saved = False
        for done, (job, outcome) in enumerate(_performed(pending, processes), 1):
            saved = saved or (job.write and bool(outcome.changed))
            if earlier := outcomes.get(job.path):
                outcome.changed += earlier.changed
            outcomes[job.path] = lightened(job, outcome)
            if cache:
                cache.store(job, outcome)
            on_progress(done, len(pending))
        if not saved:
            break
        # A fix in one file may change the findings of those that import it.
        now = Digests()
        pending = [job for job in jobs if not now.hold(outcomes[job.path].consulted)]
    return [outcomes[job.path] for job in jobs]


def _remembered(job: Job, cache: Cache | None) -> Outcome | None:
    outcome = cache.load(job) if cache else None
    if outcome is None or job.action is Action.CHECK:
        return outcome
    has_work = any(each.fix or job.action is Action.ADD_NOQA for each in outcome.diagnostics)
    return None if has_work else outcome


def _performed(jobs: list[Job], processes: int | None) -> Iterator[tuple[Job, Outcome]]:
    if not jobs:
        return
    # These load libcst, the model and the rules. A run that is served from the cache needs none
    # of them, not even to validate its settings: only valid ones can have been stored.
    from torchlint.engine.perform import perform
    from torchlint.engine.remembering import forget_runs
    from torchlint.engine.selection import validate

    forget_runs()
    for job in jobs:
        validate(job.settings)
    set_aside_code()
    if processes is None:
        processes = min(_processors(), 1 + sum(map(_size, jobs)) // _PARALLEL_BYTES)
    if min(processes, len(jobs)) == 1:
        yield from ((job, perform(job)) for job in jobs)
    else:
        from torchlint.engine.workers import in_parallel

        yield from in_parallel(jobs, processes)


def _size(job: Job) -> int:
    with suppress(OSError):
        return job.path.stat().st_size
    return 0


def _processors() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1

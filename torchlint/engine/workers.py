"""Share jobs among processes. Each holds one file at a time, so a death costs that file alone."""

import multiprocessing
import os
import signal
import sys
import threading
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess

from torchlint.engine.catalog import diagnose
from torchlint.engine.diagnostic import ANALYSIS_FAILED, Location
from torchlint.engine.outcome import Job, Outcome
from torchlint.engine.perform import perform
from torchlint.engine.runtime import collect_by_hand


@dataclass
class _Worker:
    process: BaseProcess
    job: Job
    queue: deque[Job]  # neighbouring files, which share imports that the worker has parsed


def in_parallel(jobs: Sequence[Job], count: int) -> Iterator[tuple[Job, Outcome]]:
    """Each job with its outcome, as they finish."""
    queues = [deque(jobs)]
    workers: dict[Connection, _Worker] = {}
    try:
        while any(queues) or workers:
            while any(queues) and len(workers) < count:
                try:
                    connection, process = _start()
                except OSError:  # no more processes to be had: go on with those there are
                    count = len(workers)
                else:
                    queues.append(deque())
                    job = _next_job(queues[-1], queues)
                    workers[connection] = _Worker(process, job, queues[-1])
                    _send(connection, job)
            if not workers:
                yield from ((job, perform(job)) for queue in queues for job in queue)
                return
            for ready in wait(list(workers)):
                assert isinstance(ready, Connection)
                yield _collect(ready, workers, queues)
    finally:
        for connection, worker in workers.items():
            _stop(connection, worker.process)


def _next_job(own: deque[Job], queues: list[deque[Job]]) -> Job:
    """A worker that has run out takes the far half of the longest queue."""
    if not own:
        longest = max(queues, key=len)
        own.extendleft(longest.pop() for _ in range((len(longest) + 1) // 2))
    return own.popleft()


def _collect(
    connection: Connection, workers: dict[Connection, _Worker], queues: list[deque[Job]]
) -> tuple[Job, Outcome]:
    """Take a worker's answer, and give it the next job or let it go."""
    worker = workers[connection]
    job = worker.job
    try:
        outcome: Outcome = connection.recv()
    except (EOFError, OSError):
        worker.process.join()
        outcome = _death(job, worker.process.exitcode)
    else:
        if any(queues):
            worker.job = _next_job(worker.queue, queues)
            _send(connection, worker.job)
            return job, outcome
    _stop(connection, workers.pop(connection).process)
    return job, outcome


def _send(connection: Connection, job: Job) -> None:
    with suppress(OSError):  # a dead worker shows when its answer is read
        connection.send(job)


def _start() -> tuple[Connection, BaseProcess]:
    # A forked worker starts with libcst and the rules loaded. Only Linux forks safely.
    context = multiprocessing.get_context("fork" if sys.platform == "linux" else "spawn")
    ours, theirs = context.Pipe()
    process = context.Process(target=_serve, args=(theirs,), daemon=True)  # type: ignore[attr-defined]
    process.start()
    theirs.close()
    return ours, process


def _stop(connection: Connection, process: BaseProcess) -> None:
    process.terminate()
    process.join()
    connection.close()


def _serve(connection: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent answers Ctrl-C
    collect_by_hand()
    threading.Thread(target=_follow_parent, daemon=True).start()
    with suppress(EOFError, OSError):
        while True:
            connection.send(perform(connection.recv()))


def _follow_parent() -> None:
    """Leave no orphan when the parent is killed."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _death(job: Job, status: int | None) -> Outcome:
    how = f"signal {-status}" if status and status < 0 else f"status {status}"
    message = f"the analysis failed: its process ended with {how}"
    return Outcome(job.path, [diagnose(ANALYSIS_FAILED, message, Location(str(job.path)))])

"""Run a snippet as two ranks, and answer for both."""

import json
import os
import select
import signal
import threading
import time
from collections.abc import Callable
from typing import NoReturn

from .plan import CONFIRMED, Answer

RANKS = 2
_GRACE_SECONDS = 3  # for the second answer, once one rank has given up


def split(report: Callable[[Answer], None]) -> tuple[int, Callable[[Answer], NoReturn]]:
    """Return in each rank, with its number and its way to answer. This process only watches."""
    watcher, readers = os.getpid(), {}
    for rank in range(RANKS):
        reader, writer = os.pipe()
        if not (child := os.fork()):
            threading.Thread(target=_end_with, args=(watcher,), daemon=True).start()
            return rank, _answering(writer)
        os.close(writer)
        readers[reader] = child
    try:
        answers = _answers(list(readers))
    finally:
        for child in readers.values():
            os.kill(child, signal.SIGKILL)
            os.waitpid(child, 0)
    if answers:
        report(
            max(
                answers,
                key=lambda each: (
                    each["verdict"] == CONFIRMED,
                    each["ran_clean"],
                    each["on_its_way"],
                ),
            )
        )
    os._exit(int(not answers))


def _answering(writer: int) -> Callable[[Answer], NoReturn]:
    def answer(found: Answer) -> NoReturn:
        with os.fdopen(writer, "w") as stream:
            json.dump(found, stream)
        while True:  # its end would break the other rank's connection
            time.sleep(1)

    return answer


def _end_with(watcher: int) -> None:
    while os.getppid() == watcher:
        time.sleep(0.1)
    os._exit(1)


def _answers(readers: list[int]) -> list[Answer]:
    found: list[Answer] = []
    patience = None
    while readers and (ready := select.select(readers, [], [], patience)[0]):
        readers.remove(ready[0])
        with os.fdopen(ready[0]) as stream:
            text = stream.read()
        found += [json.loads(text)] if text else []
        if any(each["verdict"] == CONFIRMED for each in found):
            break
        patience = _GRACE_SECONDS
    return found

"""The conditions under which deep, recursive analysis is safe and fast."""

import gc
import sys
import threading
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")

# Enough for code at every limit of `syntax.limits`, interpreted through nested calls. Only the
# part of the stack that is used takes memory. Windows allows just under 256 MiB.
_STACK_BYTES = 255 << 20
_RECURSION_LIMIT = 60_000
# CPython keeps frames in blocks of 16 kB, and asks the system for one whenever a call crosses an
# edge. A first frame of this many slots gets a block twice its size, with room for all the others.
_FIRST_FRAME_SLOTS = 1 << 17


# What a file leaves behind is young. The parsed trees are old, and costly to go through.
_YOUNG_ROUNDS, _MIDDLE_ROUNDS = 5, 5
# About 150 MB. Most projects are done before that, and save the tenth of their time that it takes.
_YOUNG_OBJECTS = 1_500_000
_YOUNG_OBJECTS_WHEN_IDLE = 150_000  # so that the next keystroke never waits long


def collect_by_hand() -> None:
    """For a process of our own. It then collects only between files, and not after the last."""
    gc.disable()


def set_aside_code() -> None:
    """Once the model and the rules are loaded, no collection needs to go through them."""
    if not gc.isenabled() and not gc.get_freeze_count():
        gc.freeze()


def collect_if_due(*, is_idle: bool = False) -> None:
    young, young_rounds, middle_rounds = gc.get_count()
    if gc.isenabled() or young < (_YOUNG_OBJECTS_WHEN_IDLE if is_idle else _YOUNG_OBJECTS):
        return
    gc.collect(2 if middle_rounds > _MIDDLE_ROUNDS else int(young_rounds > _YOUNG_ROUNDS))


def with_room(work: Callable[[], T]) -> T:
    """Run `work` on a large stack, with the garbage collector off. The host's settings return."""
    results: list[T] = []
    errors: list[BaseException] = []

    def run() -> None:
        try:
            results.append(work())
        except BaseException as error:
            errors.append(error)

    collect_if_due()
    run.__code__ = run.__code__.replace(co_stacksize=_FIRST_FRAME_SLOTS)
    limit, collecting = sys.getrecursionlimit(), gc.isenabled()
    stack = threading.stack_size(_STACK_BYTES)
    sys.setrecursionlimit(max(limit, _RECURSION_LIMIT))
    gc.disable()  # trees are large and long-lived: collecting among them costs a third of the time
    try:
        thread = threading.Thread(target=run, daemon=True)
        thread.start()
        thread.join()
    finally:
        threading.stack_size(stack)
        if collecting:
            gc.enable()
    sys.setrecursionlimit(limit)  # not after an interrupt, when the thread may still be deep
    if errors:
        raise errors[0]
    return results[0]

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


def collect_rarely() -> None:
    """For a process of our own: collect after each large file, and seldom among older objects."""
    # What a file leaves behind is young. The parsed trees are old, and costly to go through.
    gc.set_threshold(150_000, 50, 5)


def with_room(work: Callable[[], T]) -> T:
    """Run `work` on a large stack, with the garbage collector off. The host's settings return."""
    results: list[T] = []
    errors: list[BaseException] = []

    def run() -> None:
        try:
            results.append(work())
        except BaseException as error:
            errors.append(error)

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

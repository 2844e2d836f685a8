"""The budget of a rule. Each look at where a value came from is a step, so walks are bounded."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

_LEAST_STEPS, _STEPS_PER_EVENT = 200_000, 30


class OutOfSteps(Exception):
    pass


@dataclass(slots=True)
class _Meter:
    steps: int = 0
    limit: float = math.inf


METER = _Meter()


def spend() -> None:
    METER.steps += 1
    if METER.steps > METER.limit:
        raise OutOfSteps


@contextmanager
def budget_for(events: int) -> Iterator[None]:
    outer, METER.limit = METER.limit, METER.steps + _LEAST_STEPS + _STEPS_PER_EVENT * events
    try:
        yield
    finally:
        METER.limit = outer

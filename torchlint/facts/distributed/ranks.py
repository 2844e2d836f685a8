"""Which ranks get to an event. Rank 0 and rank 1 stand for all."""

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from torchlint.domain import guards
from torchlint.domain.events import Turn
from torchlint.domain.slots import AS_INT
from torchlint.domain.tensors import Tensor
from torchlint.domain.values import (
    FALSE,
    Alternatives,
    Choice,
    Const,
    Guard,
    Items,
    Predicate,
    Symbol,
    Value,
)
from torchlint.facts.provenance import operands_of, origin
from torchlint.facts.trace import Trace, once
from torchlint.libraries.frameworks.ranks import BARRIERS, EXCHANGES, RANK_QUERIES
from torchlint.libraries.pytorch.distributed.ranks import LOCAL_RANK, PROCESS, RANK, START, role_of
from torchlint.libraries.stdlib.operators import folded

RANKS = (0, 1)
_OWN_NUMBERS = (RANK, LOCAL_RANK, PROCESS)
_COMPARISONS = {
    "==": operator.eq, "<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge,
}  # fmt: skip
_ARITHMETIC: dict[str, Callable[..., Any]] = {
    **{f"operator.{name}": getattr(operator, name) for name in ("add", "sub", "mul", "floordiv")},
    "int": int,
    "bool": bool,
}
_MAX_DEPTH, _MOST_PARTS = 12, 64


def alternatives_of(value: Value) -> Alternatives:
    return value.alternatives if isinstance(value, Choice) else getattr(value, "merged", ())


@dataclass
class Job:
    """`world` is what holds in every process of a distributed run."""

    world: Guard
    _values: dict[tuple[Value, int], Const | None] = field(default_factory=dict)
    _paths: dict[int, tuple[Guard, list[int]]] = field(default_factory=dict)

    def reaches(self, guard: Guard, rank: int) -> bool:
        """Whether this rank may take a path."""
        return not any(self.outcome(test, rank) is (not held) for test, held in guard.items())

    def runs(self, guard: Guard) -> bool:
        return bool(self._ranks(guard))

    def _ranks(self, guard: Guard) -> list[int]:
        if id(guard) not in self._paths:
            self._paths[id(guard)] = guard, [each for each in RANKS if self.reaches(guard, each)]
        return self._paths[id(guard)][1]

    def only_rank(self, guard: Guard) -> int | None:
        """The one of the two ranks that takes a path which the other cannot."""
        found = self._ranks(guard)
        return found[0] if len(found) == 1 else None

    def splits(self, test: Value) -> bool:
        return self.outcome(test, 0) is not self.outcome(test, 1)

    def outcome(self, test: Value, rank: int, depth: int = 0) -> bool | None:
        value = self.value(test, rank, depth)
        return None if value is None else bool(value.value)

    def value(self, value: Value, rank: int, depth: int = 0) -> Const | None:
        if type(value) is Const:
            return value
        if (value, rank) not in self._values:
            self._values[value, rank] = None
            if depth < _MAX_DEPTH:
                self._values[value, rank] = self._evaluated(value, rank, depth + 1)
        return self._values[value, rank]

    def _evaluated(self, value: Value, rank: int, depth: int) -> Const | None:
        if role_of(value) in _OWN_NUMBERS:
            return Const(rank)
        if isinstance(value, Predicate) and (tested := self._tested(value, rank, depth)):
            return tested
        if value in self.world:
            return Const(self.world[value])
        if ways := self.live(value, rank, depth):
            found = {self.value(each, rank, depth) for each in ways}
            if len(found) > 1:  # where it is no rank, there is no job
                found = {self.value(each, rank, depth) for each in ways if is_rank(each)}
            return found.pop() if len(found) == 1 else None
        made = origin(value)
        if made and made.op in _ARITHMETIC and made.result is value:
            operands = [self.value(each, rank, depth) for each in operands_of(made)]
            known = [each.value for each in operands if each]
            return folded(_ARITHMETIC[made.op], *known) if len(known) == len(operands) else None
        if made and made.op == "operator.mod" and is_rank(made.receiver):
            return self.value(made.receiver, rank, depth)  # the rank within a machine
        spelt = value.slots.get(AS_INT) if isinstance(value, Symbol) else None
        return Const(str(rank)) if spelt and role_of(spelt) in _OWN_NUMBERS else None

    def _tested(self, test: Predicate, rank: int, depth: int) -> Const | None:
        values = [self.value(each, rank, depth) for each in test.operands]
        if test.operator == "and" and any(each and not each.value for each in values):
            return FALSE
        known = [each.value for each in values if each]
        if len(known) < len(values):
            outcome = guards.decide(test, self.world)
            return None if outcome is None else Const(outcome)
        if test.operator in ("not", "and"):
            return Const(all(known) is (test.operator == "and"))
        if test.operator == "in":
            return Const(known[0] in known[1:])
        compare = _COMPARISONS.get(test.operator)
        return folded(compare, *known) if compare else None

    def live(self, value: Value, rank: int, depth: int = 0) -> list[Value]:
        """The alternatives of a joined value that a rank may hold."""
        return [
            each
            for guard, each in alternatives_of(value)
            if not any(self.outcome(t, rank, depth) is (not held) for t, held in guard.items())
        ]

    def members(self, value: Value) -> list[Value]:
        """All that a value may be on some rank."""
        if not alternatives_of(value):
            return [value]
        found, pending, seen = [], [value], set()
        for each in pending:
            if id(each) not in seen:
                seen.add(id(each))
                ways = alternatives_of(each)
                pending += (one for guard, one in ways if self.runs(guard))
                found += [] if ways else [each]
        return found


def is_rank(value: Value) -> bool:
    """Whether it is the number of a process, or is computed from one by plain Python."""
    level, seen = [value], {id(value)}
    for _ in range(_MAX_DEPTH // 2 + 2):
        if any(role_of(each) in _OWN_NUMBERS for each in level):
            return True
        parts = {id(part): part for each in level for part in _parts(each)}
        level = [
            e for key, e in parts.items() if key not in seen and type(e) not in (Const, Tensor)
        ]
        seen.update(parts)
        if not level or len(seen) > _MOST_PARTS:
            break
    return False


def _parts(value: Value) -> Sequence[Value]:
    if isinstance(value, (Items, Predicate)):
        return value.values if isinstance(value, Items) else value.operands
    if isinstance(value, Symbol) and AS_INT in value.slots:
        return [value.slots[AS_INT]]
    made = origin(value) if isinstance(value, Symbol) else None
    return [each for _, each in alternatives_of(value)] or (operands_of(made) if made else [])


@once
def job_of(trace: Trace) -> Job:
    starts = [each.guard for each in trace.find(START)]
    shared = (
        {t: held for t, held in starts[0].items() if all(t in g for g in starts)} if starts else {}
    )
    plain = Job({trace.store.has_ranks: True})
    return Job({t: held for t, held in shared.items() if not plain.splits(t)} | dict(plain.world))


@once
def minds_ranks(trace: Trace) -> bool:
    """Whether code under a framework shows that it is meant for more than one process."""
    return bool(trace.find(START, *RANK_QUERIES, *BARRIERS, *EXCHANGES))


def splitting_turn(trace: Trace, guard: Guard, at: int) -> Turn | None:
    """The latest `if` before an event by which only one rank is left on its path."""
    job = job_of(trace)
    for turn in reversed(trace.turns):
        if (
            turn.start <= at
            and job.splits(turn.test)
            and job.only_rank(turn.guard) is None
            and guards.decide(turn.test, guard) is not None
        ):
            return turn
    return None

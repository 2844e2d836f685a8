"""Forks: a test with two outcomes, a `Choice` with several, and paths that leave early."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from torchlint.domain import guards
from torchlint.domain.assumptions import Assumption
from torchlint.domain.join import blur
from torchlint.domain.objects import Scope
from torchlint.domain.values import NONE, Choice, Guard, Reason, Symbol, Value
from torchlint.interp.state import MAX_NESTED_SPLITS, Exits, Run
from torchlint.syntax import ir

Action = Callable[[], Value | None]  # None: the path does not go on


def branch(run: Run, test: Value, then: Action, otherwise: Action) -> Value | None:
    outcome = guards.decide(test, run.store.guard)
    if outcome is None and run.store.is_exact:
        outcome = guards.by_defaults(test)
    if outcome is not None:
        return then() if outcome else otherwise()
    arms = [(guards.assuming(test, True), then), (guards.assuming(test, False), otherwise)]
    return run.store.explore(arms)


def choose(
    run: Run, written: ir.Node, test: Value, then: Action, otherwise: Action
) -> Value | None:
    """Branch on a test that is `written` in an `if`."""
    given_up = run.store.given_up
    result = branch(run, test, then, otherwise)
    if run.store.given_up != given_up:
        run.one_sided.add(written)
    return result


def split(run: Run, choice: Choice, action: Callable[[Value], Value]) -> Value:
    """Do something with each alternative in turn."""
    store, before = run.store, run.store.guard
    live = tuple(each for each in choice.alternatives if store.allows(each[0]))
    choice = Choice(live) if 0 < len(live) < len(choice.alternatives) else choice
    if run.splits >= MAX_NESTED_SPLITS:
        return action(blur(choice.alternatives))
    all_free = all(guard and guards.is_free(guard) for guard, _ in choice.alternatives)
    failures: list[Value] = []

    def attempt(guard: Guard, alternative: Value) -> Value | None:
        # Conditions that we cannot read may be linked, so the pairing may never occur. Two
        # options may be meant to be set together.
        certain = all_free and (guards.follows_defaults(guard) or not _asks_options(before, guard))
        outer = run.assuming
        if not certain or guards.is_off_the_menu(guard):
            run.assuming |= run.premise(Assumption.PAIRED_CHOICES)
        result = action(store.view(alternative))
        run.assuming = outer
        if result is not alternative and type(result) is Symbol and result.reason is Reason.FAULT:
            failures.append(result)
            return None
        return result

    run.splits += 1
    arms = [
        (guard or {Symbol(Reason.MERGE, "bool"): True}, partial(attempt, guard, alternative))
        for guard, alternative in choice.alternatives
    ]
    result = store.explore(arms)
    run.splits -= 1
    store.guard = before
    return result or failures[0]


def _asks_options(path: Guard, besides: Guard) -> bool:
    """Whether a path turns on other options, or on these by tests that cannot be matched up."""
    matched = (test for test in besides if not guards.is_ordering(test))
    own = {subject for test in matched for subject in guards.subjects(test)}
    return any(
        isinstance(subject, Symbol) and subject.reason is Reason.OPTION and subject not in own
        for test in path.keys() - besides.keys()
        for subject in guards.subjects(test)
    )


def leave(run: Run, exits: Exits | None, value: Value = NONE) -> None:
    if exits is not None:
        exits.paths.append(run.store.path(exits.position, value))


def retire(run: Run, returns: Exits, scope: Scope) -> None:
    """The variables of a call that has ended need no join."""
    run.store.retire(scope, returns.position)
    for path in returns.paths:
        path.changes = {slot: each for slot, each in path.changes.items() if slot[0] is not scope}


def gather(run: Run, exits: Exits, guard: Guard, arriving: Value | None) -> Value | None:
    """Merge the paths that left early with the one that arrives, if any, under `guard` again."""
    store = run.store
    if not exits.paths:
        store.guard = guard
        return arriving
    if arriving is not None:
        leave(run, exits, arriving)
    store.undo(exits.position)
    store.guard = guard
    return store.merge(exits.paths)

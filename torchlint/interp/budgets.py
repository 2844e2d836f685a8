"""Whether a call of a project function is followed, and what it is charged to."""

from typing import NamedTuple

from torchlint.domain.objects import Arguments, Function
from torchlint.domain.values import Choice, Const, Symbol, Value, number_kind
from torchlint.interp.state import Run
from torchlint.libraries.summaries import is_summary
from torchlint.syntax import ir

_GUESSED_STEPS = 1_000  # for all the calls on paths that can make no finding
_BLIND_STEPS = 300  # for one imported function, in calls that turn unknown data into more of it
_COSTLY_CALL_STEPS = 50
_REPEATED_STEPS, _MOST_REPEATS = 8_000, 12  # for an imported function that a run keeps calling
_BRIEF_CHARACTERS = 200  # to forget all that such a function could change costs more than a call
_EXACT_RECURSION = 16  # a module of one class within another, as in a U-Net


class Account(NamedTuple):
    """As it stood at the start of a call."""

    limit: int
    steps: int
    guessed: int
    borrowed: int


def allows(run: Run, function: Function, call: ir.Node, *, is_guess: bool, is_blind: bool) -> bool:
    definition, is_exact = function.node, run.store.is_exact
    if is_blind and run.blind_steps[definition] > _BLIND_STEPS:
        return False
    is_own, is_ours = definition.source is run.module.source, is_summary(definition.source)
    if not (is_exact or is_ours or definition.end - definition.start < _BRIEF_CHARACTERS):
        if is_guess and run.guessed_steps > _GUESSED_STEPS:
            return False
        is_borrowed = run.is_borrowing and not (is_own or run.is_importing)
        if is_borrowed and run.borrowed_steps > run.budget.borrowed_steps:
            return False
    # Networks spend the budget. The file's own logic around them is followed a while longer.
    is_logic = is_ours or (is_own and not function.owner)
    is_spent = run.steps > run.step_limit * (1 + is_logic) or (definition in run.worn and run.stack)
    if run.costly_calls.get(definition, 0) >= _MOST_REPEATS and not (is_own or is_exact):
        is_spent = is_spent or run.spent[definition] > _REPEATED_STEPS
    if is_spent or len(run.stack) >= run.budget.call_depth:
        if run.region.entry.node is run.module and not run.is_importing:
            run.exhausted.setdefault("steps" if is_spent else "nested calls", call)
        return False
    return run.stack.count(definition) < (_EXACT_RECURSION if is_exact else 2)


def opened(run: Run, definition: ir.Function, call: ir.Node) -> Account:
    account = Account(run.step_limit, run.steps, run.guessed_steps, run.borrowed_steps)
    is_import = definition.source is not call.source and not run.store.is_exact
    if is_import and not (is_summary(definition.source) or is_summary(call.source)):
        run.step_limit = (run.steps + 2 * run.step_limit) // 3  # it must leave steps for the rest
    return account


def settle(run: Run, definition: ir.Function, account: Account, *, is_guess: bool) -> None:
    run.step_limit, start, guessed, borrowed = account
    if is_summary(definition.source):
        return
    cost = run.steps - start
    if is_guess:
        run.guessed_steps = guessed + cost
    if run.is_borrowing and definition.source is not run.module.source:
        run.borrowed_steps = borrowed + cost
    if cost > _COSTLY_CALL_STEPS:
        run.spent[definition] += cost
        run.costly_calls[definition] += 1


def is_blind(run: Run, function: Function, arguments: Arguments) -> bool:
    """Whether an imported function gets unknown data, and otherwise only constants and numbers."""
    if function.owner or function.node.source is run.module.source or run.store.is_exact:
        return False
    given = [each for each in arguments.values() if not _is_scalar(each)]
    return bool(given) and all(
        type(each) is Symbol and not (each.kind or each.default or each.merged or each.slots)
        for each in given
    )


def _is_scalar(value: Value) -> bool:
    if type(value) is Choice:
        return all(_is_scalar(each) for _, each in value.alternatives)
    return type(value) is Const or number_kind(value) is not None

"""Calls: of project functions and classes, of library rows, and of what is not known."""

from dataclasses import replace
from functools import lru_cache, partial

from torchlint.domain import guards
from torchlint.domain.assumptions import Assumption
from torchlint.domain.events import (
    BAD_ARGUMENTS,
    NOT_CALLABLE,
    UNFIT_CALL,
    UNKNOWN_CALL,
    Event,
    Fault,
)
from torchlint.domain.join import replacement
from torchlint.domain.library import Call, Row, Violation, type_name
from torchlint.domain.objects import (
    Arguments,
    Bound,
    Class,
    Function,
    Instance,
    Passed,
    Scope,
    Super,
    Wrapped,
)
from torchlint.domain.signature import signature
from torchlint.domain.slots import OWNER
from torchlint.domain.tensors import Array, Device, Tensor, assumed_of, current, data_in, presumed
from torchlint.domain.values import (
    FOREIGN,
    NONE,
    Api,
    Cell,
    Choice,
    Const,
    Consumer,
    Container,
    Guard,
    Items,
    Predicate,
    Reason,
    Stream,
    Symbol,
    Value,
    is_unknown,
    kind_of,
)
from torchlint.interp import (
    binding,
    branches,
    budgets,
    contexts,
    contracts,
    definitions,
    havoc,
    names,
    objects,
    statements,
    streams,
)
from torchlint.interp.state import Exits, Frame, Run
from torchlint.syntax import ir


def call(
    run: Run, callee: Value, arguments: Arguments, node: ir.Node, receiver: ir.Node | None = None
) -> Value:
    """`receiver` is how the receiver of a bound method was written."""
    run.steps += 1
    if type(callee) is Api:
        return _call_library(run, callee, arguments, node)
    if type(callee) is Bound:
        first = Passed(current(callee.receiver), receiver)
        return call(run, callee.callee, arguments.after(first), node)
    if type(callee) is Function:
        if callee.node.is_generator:
            return streams.generator(run, callee, arguments, node)
        if node is run.awaited or not callee.node.is_coroutine:  # else the event loop decides when
            return call_function(run, callee, arguments, node)
    elif type(callee) is Instance or (
        type(callee) is Symbol and (callee.kind or has_marks(callee))
    ):
        if dunder := objects.method(run, callee, "__call__"):
            written = node.callee if isinstance(node, ir.Call) else None
            return call(run, dunder, arguments, node, written)
    elif type(callee) is Class:
        return definitions.construct(run, (callee, *callee.lineage), arguments, node)
    elif type(callee) is Choice:
        return branches.split(
            run, callee, partial(call, run, arguments=arguments, node=node, receiver=receiver)
        )
    elif type(callee) is Wrapped:
        return _call_wrapped(run, callee, arguments, node)
    return call_unknown(run, callee, arguments, node)


def call_method(run: Run, owner: Passed, name: str, arguments: Arguments, node: ir.Call) -> Value:
    """A call written as `owner.name(...)`, which may reveal what an unknown owner is."""
    value = owner.value
    if isinstance(value, Symbol) and type_name(value) == "?":
        if node is run.discarded and not run.library.is_harmless(f"?.{name}"):
            havoc.forget(run, _kept_by(value))
        if not _may_guess(run, value, name, node):
            return call_unknown(run, Bound(Api(f"?.{name}"), value), arguments, node)
        if reveal := run.library.roles.get(name):
            value = reveal(run.host, value, arguments)
        stored = value.slots.get(name) if isinstance(value, Symbol) else None
        if isinstance(value, Symbol) and (stored is None or is_unknown(stored)):
            first = Passed(value, owner.node)
            if f"?.{name}" in run.library.rows:
                return call(run, Api(f"?.{name}"), arguments.after(first), node)
            if stored is None:
                return call_unknown(run, Bound(Api(f"?.{name}"), value), arguments, node)
    elif isinstance(value, Choice):
        return branches.split(
            run, value, lambda v: call_method(run, Passed(v, owner.node), name, arguments, node)
        )
    elif isinstance(value, Symbol):
        return call(run, Bound(Api(f"{type_name(value)}.{name}"), value), arguments, node)
    callee = objects.attribute(run, value, name, node.callee)
    if isinstance(callee, Symbol) and callee.reason is Reason.ATTRIBUTE:
        subject = value.receiver if isinstance(value, Super) else value
        callbacks = list(filter(_is_callback, arguments.values()))
        if isinstance(subject, Instance) and (
            callbacks or not run.library.knows_all(subject.lineage)
        ):  # it may be a method of a base class that is not known
            havoc.forget(run, [subject, *callbacks])
    return call(run, callee, arguments, node, owner.node)


def _may_guess(run: Run, receiver: Symbol, name: str, node: ir.Call) -> bool:
    """Whether the name of a method may show what its unknown receiver is. That is then assumed."""
    library, premises = run.library, run.store.premises
    if receiver.kind or (name not in library.roles and f"?.{name}" not in library.rows):
        return receiver.kind != FOREIGN
    if not presumed(receiver):
        if not run.may_guess:
            return False
        if name in library.weak_roles and name in _methods_in(run.files[node.source]):
            return False
    if not premises.holds(receiver.assumes, Assumption.ROLE_BY_USE):
        written = node.callee.value if isinstance(node.callee, ir.Attribute) else node
        if not run.store.trusts(Assumption.ROLE_BY_USE):
            return False
        receiver.assumes |= premises.mask(Assumption.ROLE_BY_USE, written.text)
    return True


@lru_cache(maxsize=256)
def _methods_in(module: ir.Module) -> frozenset[str]:
    classes = (each for each in module.body if isinstance(each, ir.Class))
    return frozenset(f.name for each in classes for f in each.body if isinstance(f, ir.Function))


def has_marks(symbol: Symbol) -> bool:
    """Whether some library row has learnt something about it."""
    return bool(symbol.slots) and any(key[:1] == "<" and key != OWNER for key in symbol.slots)


def _has_only_a_role(value: Value) -> bool:
    """It has one method of some kind of object, so its other methods may do that kind's work."""
    return isinstance(value, Symbol) and not (value.kind or presumed(value)) and has_marks(value)


def call_unknown(
    run: Run, callee: Value, arguments: Arguments, node: ir.Node, reason: Reason = Reason.CALL
) -> Value:
    event = run.record(UNKNOWN_CALL, node, {"callee": callee})
    event.passed = arguments
    operands = arguments.values()
    for each in operands:
        if isinstance(each, Stream):
            streams.hand_over(run, each, is_read=run.library.only_reads(callee))
    subject = callee.receiver if isinstance(callee, Bound) else callee
    is_data = isinstance(callee, (Bound, Symbol))
    event.inputs = data_in([*operands, subject] if is_data else operands)
    if isinstance(callee, (Const, Items, Container, Tensor, Array)):
        event.fault, reason = Fault(NOT_CALLABLE, "callee", {}), Reason.FAULT
        _note_handler(run, event)
    elif not run.library.only_reads(callee):
        _havoc(run, event, callee, operands)
    elif callbacks := [each for each in operands if _is_callback(each)]:
        havoc.forget(run, callbacks, event)
    event.result = Symbol(
        reason, FOREIGN if run.library.is_foreign(subject) else None, origin=event
    )
    return event.result


def _kept_by(result: Symbol) -> list[Value]:
    """The objects and callbacks that the result of an unknown call may be, or may hold."""
    made = result.origin
    given = made.passed.values() if made and made.reached and made.passed else []
    return [each for each in given if isinstance(each, Instance) or _is_callback(each)]


def _is_callback(value: Value) -> bool:
    return isinstance(value, (Function, Wrapped)) or (
        isinstance(value, Bound) and isinstance(value.receiver, Instance)
    )


def _havoc(run: Run, event: Event, callee: Value, operands: list[Value]) -> None:
    """A call whose result is dropped is made for what it changes, so less is assumed of it."""
    library, for_effect = run.library, event.node is run.discarded
    rewrites = keeps_state = False
    if isinstance(callee, Bound):
        is_changed = for_effect and not presumed(callee.receiver)
        if (
            is_changed
            or getattr(callee.receiver, "merged", None)
            or _has_only_a_role(callee.receiver)
        ):
            operands.append(callee.receiver)
    elif isinstance(callee, Api):
        rewrites = for_effect and not library.only_writes_numbers(callee.name)
    elif isinstance(callee, Symbol):
        rewrites = for_effect and callee.reason is not Reason.ATTRIBUTE
        operands += [callee] if callee.merged else []
        operands += _kept_by(callee) if for_effect else []
        operands += [callee.slots[OWNER]] if for_effect and OWNER in callee.slots else []
    elif isinstance(callee, (Function, Wrapped)):
        operands.append(callee)
        function = callee if isinstance(callee, Function) else definitions.unwrapped(callee)
        keeps_state = function is not None and function.node.name in library.called_as
        rewrites = for_effect and function is not None and bool(function.node.stored_attributes)
    havoc.forget(run, operands, event, rewrites_tensors=rewrites, keeps_state=keeps_state)


def _note_handler(run: Run, failed: Event) -> None:
    if run.catching:
        failed.assume(run.premise(Assumption.FAULT_UNCAUGHT))


def _call_wrapped(run: Run, callee: Wrapped, arguments: Arguments, node: ir.Node) -> Value:
    if callee.kind == "contextmanager":
        return Wrapped("entered", callee.callee, arguments)
    if callee.kind == "cached":
        return _call_cached(run, callee.callee, arguments, node)
    if callee.kind == "launched" and callee.arguments:
        reader, *settings = callee.arguments.values()
        if not arguments.positional:
            arguments = arguments.after(Passed(call(run, reader, Arguments.of(*settings), node)))
        return call(run, callee.callee, arguments, node)
    if callee.kind == "hidden":
        return call_unknown(run, callee, arguments, node)
    if callee.manager and isinstance(callee.callee, Function) and callee.callee.node.is_generator:
        stream = streams.generator(run, callee.callee, arguments, node)
        streams.confine(run, stream, callee.manager, node)
        return stream
    if callee.manager is not None:
        return (
            contexts.within(
                run, callee.manager, node, lambda _: call(run, callee.callee, arguments, node)
            )
            or NONE
        )
    if earlier := callee.arguments:
        arguments = Arguments(
            earlier.positional + arguments.positional,
            earlier.keywords | arguments.keywords,
            arguments.unplaced if earlier.unplaced is None else earlier.unplaced,
            earlier.more_keywords or arguments.more_keywords,
        )
    return call(run, callee.callee, arguments, node)


def _call_cached(run: Run, callee: Value, arguments: Arguments, node: ir.Node) -> Value:
    """Equal arguments give the very same object. Unknown ones may."""
    given = arguments.values()
    key = repr([each.value if isinstance(each, Const) else id(each) for each in given])
    results = run.cached.setdefault(callee, Cell())
    if key in results.slots:
        return run.store.view(results.slots[key])
    result = call(run, callee, arguments, node)
    if results.slots and isinstance(result, Cell) and Symbol in map(type, given):
        result = replacement(result, "")
    run.store.write(results, key, result)
    return result


def _call_library(run: Run, callee: Api, arguments: Arguments, node: ir.Node) -> Value:
    library = run.library
    row = library.rows.get(callee.name) or library.row_by_pattern(callee.name)
    is_sketch = row.is_sketch if row else run.store.is_exact or callee.name not in library.bases
    if is_sketch and (source := names.from_source(run, callee)) != callee:
        return call(run, source, arguments, node)
    if row is not None:
        return _apply_row(run, row, arguments, node)
    if callee.name in library.bases:
        return definitions.construct(run, library.lineage(callee.name), arguments, node)
    return call_unknown(run, callee, arguments, node)


def _apply_row(run: Run, row: Row, arguments: Arguments, node: ir.Node) -> Value:
    values = arguments.values()
    if Choice in map(type, values) and not row.keeps_choices:
        split = _apply_to_each(run, row, arguments, node)
        if split is not None:
            return split
    args, given = signature(row.signature).bind(arguments)
    event = run.record(row.op, node, args)
    event.given, event.passed, event.inputs, event.stop = given, arguments, data_in(values), -1
    store = run.store
    fresh = store.fresh
    start = len(fresh)
    try:
        event.result = row.transfer(made_by := Call(event, run.host, store))
        for refine in run.library.on_exact_result if store.is_exact else ():
            event.result = refine(made_by, event.result)
    except Violation:
        event.result = Symbol(Reason.FAULT, origin=event)
        _note_handler(run, event)
    if event.stop < 0:
        event.stop = len(run.events)
    # Every row passes through here, so none has to carry assumptions along by itself.
    event.assumes |= assumed_of((*event.inputs, *event.args.values()))
    if event.assumes and (mask := store.premises.of_values(event.assumes)):
        for each in fresh[start:]:
            each.assumes |= mask
        if type(event.result) is Const and kind_of(event.result) in ("int", "float", "str"):
            made = event.result
            event.result = Const(made.value, made.node, made.assumes | mask)
        elif type(event.result) is Device:
            event.result = replace(event.result, assumes=event.result.assumes | mask)
    del fresh[start:]
    return event.result


def _apply_to_each(run: Run, row: Row, arguments: Arguments, node: ir.Node) -> Value | None:
    """Run a row for each alternative of its first argument that is a `Choice`."""
    placed = (*arguments.positional, *arguments.keywords.values())
    choice = next((each for each, _ in placed if type(each) is Choice), None)

    def apply_to(value: Value) -> Value:
        def swap(passed: Passed) -> Passed:
            return Passed(value, passed.node) if passed.value is choice else passed

        positional = list(map(swap, arguments.positional))
        keywords = {name: swap(each) for name, each in arguments.keywords.items()}
        swapped = Arguments(positional, keywords, arguments.unplaced, arguments.more_keywords)
        return _apply_row(run, row, swapped, node)

    return branches.split(run, choice, apply_to) if choice else None


def call_function(
    run: Run,
    function: Function,
    arguments: Arguments,
    node: ir.Node,
    on_yield: Consumer | None = None,
) -> Value:
    definition, store = function.node, run.store
    is_guess, is_blind = run.is_guessing, budgets.is_blind(run, function, arguments)
    if not budgets.allows(run, function, node, is_guess=is_guess, is_blind=is_blind):
        return call_unknown(run, function, arguments, node, Reason.BUDGET)
    if misfit := binding.misfit(definition, arguments):
        event = run.record(UNFIT_CALL, node, {"callee": function})
        owner = function.owner if definition.name == "__init__" else None
        facts = {"callee": (owner.node if owner else definition).name, **misfit}
        event.passed, event.fault = arguments, Fault(BAD_ARGUMENTS, None, facts)
        _note_handler(run, event)
        return call_unknown(run, function, arguments, node)
    scope = store.new(Scope(function.scope, function.scope.module))
    binding.bind(run, function, arguments, scope, node)
    returns = Exits(store.position)
    frame = Frame(run, scope, function, returns, on_yield=on_yield)
    guard, given_up, account = store.guard, store.given_up, budgets.opened(run, definition, node)
    if not is_guess:  # a guess makes no finding, so it must be run again
        run.entered.add(definition)
    run.stack.append(definition)
    outer, region = run.region, run.enter(node, run.region)
    region.function, region.parameters, region.scope = function, dict(scope.slots), scope
    if definition.name == "__init__":
        run.first_calls.setdefault(definition, region)
    contracts.hold_parameters(frame, definition)
    arriving = Const(None, definition) if statements.block(frame, definition.body) else None
    if not (scope.is_captured or on_yield):
        branches.retire(run, returns, scope)
    if definition.name == "__init__" and not returns.paths:
        guard = _with_accepted_options(guard, store.guard)
    result = branches.gather(run, returns, guard, frame.returned or arriving)
    if store.given_up != given_up:
        run.one_sided.add(node)
    region.stop, run.region = len(run.events), outer
    run.stack.pop()
    budgets.settle(run, definition, account, is_guess=is_guess)
    if is_blind and type(result) in (Tensor, Symbol):
        run.blind_steps[definition] += run.steps - account.steps
    # A function that only raises is abstract, or a check; its caller goes on.
    is_placeholder = result == NONE and _is_left_to_subclasses(run, function, node)
    return Symbol(Reason.CALL) if result is None or is_placeholder else result


def _with_accepted_options(before: Guard, after: Guard) -> Guard:
    """A constructor that raises for all other values of an option has settled that option."""
    menus = (each for each in after if type(each) is Predicate and each.operator == "in")
    settled = [each for each in menus if after[each] and each not in before]
    usual: Guard = {each: True for each in settled if guards.by_defaults(each)}
    return {**before, **usual} if usual else before


def _is_left_to_subclasses(run: Run, method: Function, call: ir.Node) -> bool:
    """It does nothing. A bare `return None` says so only where a subclass may be meant."""
    if method.owner is None:
        return False
    is_invented = run.region.entry.node is not run.module and method.owner.node.contains(call)
    kinds = (ir.Expression, ir.Return) if is_invented else (ir.Expression,)
    return all(
        isinstance(each, ir.Jump) or (isinstance(each, kinds) and type(each.value) is ir.Literal)
        for each in method.node.body
    )

"""Run a file: its body as a script, then whatever that left unvisited, with unknown arguments."""

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache

from torchlint.domain.assumptions import TRUSTED, Assumption, Premises
from torchlint.domain.join import replacement
from torchlint.domain.library import Library
from torchlint.domain.objects import Arguments, Class, Function, Instance, Passed, Scope, Wrapped
from torchlint.domain.store import GRAD_MODE, Store
from torchlint.domain.tensors import Array, Tensor
from torchlint.domain.values import (
    NONE,
    Api,
    Const,
    Items,
    Reason,
    Stream,
    Symbol,
    Value,
    as_int,
    by_default,
)
from torchlint.interp import calls, definitions, havoc, names, objects, statements, streams
from torchlint.interp.host import RunHost
from torchlint.interp.state import (
    ENTRY_STEPS,
    FOR_TESTS,
    SCRIPT_STEPS,
    WHOLE_MODELS,
    WHOLE_SCRIPT_STEPS,
    WORN_STEPS,
    Budget,
    Frame,
    Run,
)
from torchlint.project.loader import Project
from torchlint.syntax import ir


def interpret(
    module: ir.Module,
    project: Project,
    library: Library,
    observer: Callable[[ir.Node, Value], None] | None = None,
    trusted: Collection[Assumption] = TRUSTED,
    switches: Collection[str] = (),
    exact: Callable[[Run], None] | None = None,
) -> Run:
    """`switches` are slots of `Store.lasting` to set, by which rows can be asked for a variant.

    With `exact`, only the run that the defaults give is followed, and `exact` is called at its end.
    """
    usual = FOR_TESTS if _has_tests(module) else Budget()
    store, budget = Store(Premises(trusted), bool(exact)), WHOLE_MODELS if exact else usual
    run = Run(module, project, library, store=store, observer=observer, budget=budget)
    run.import_steps = budget.import_steps
    run.host = RunHost(run)
    run.store.lasting.slots.update(dict.fromkeys(switches, NONE))
    scope = names.module_scope(run, module, "__main__")
    itself = names.ProjectModule(module.source.path.absolute())
    itself.scope = scope  # for an import that comes back here: the editor's text, not the disk's
    run.modules[itself.path] = itself
    with run.inside(module, None):
        frame = Frame(run, scope)
        for statement in module.body:
            run.step_limit = min(
                run.steps + budget.script_steps, max(budget.script_steps, WHOLE_SCRIPT_STEPS)
            )
            if not statements.block(frame, [statement]):
                break
        if exact:
            exact(run)
    run.store.guard = {}
    run.is_past_script = True
    for each in run.modules.values():
        names.forget_rebound(each.scope)
    tried: set[ir.Node] = set()
    while pending := [node for node in run.definitions if node not in tried]:
        tried.update(pending)
        for node in _callers_first(pending):
            bare, decorated = run.definitions[node]
            if isinstance(bare, Class):
                _enter_class(run, bare)
            elif bare.owner is None and node not in run.entered:
                with _entry(run, node):
                    if bare.scope is scope and _is_redefined(scope, bare):
                        _forget_globals(run, scope, bare)
                    elif not run.store.trusts(Assumption.INVENTED_CALLER):
                        _forget_globals(run, bare.scope, bare)
                    _enter_function(run, bare, decorated, None)
    return run


def _has_tests(module: ir.Module) -> bool:
    """Whether pytest would collect tests from it."""
    is_named = module.source.path.name.startswith("test_")
    return is_named and any(_name(each).startswith(("test_", "Test")) for each in module.body)


def _is_redefined(scope: Scope, function: Function) -> bool:
    now = scope.slots.get(function.node.name)
    return isinstance(now, Function) and now.node.start > function.node.start


def _forget_globals(run: Run, scope: Scope, function: Function) -> None:
    """They are as the script left them, and the function may have run at another time."""
    for name in sorted(function.node.mentions & scope.slots.keys()):
        if not isinstance(scope.slots[name], (Api, Class, names.Deferred, names.ProjectModule)):
            run.store.write(scope, name, Symbol(Reason.MERGE, name=name))
    if scope.parent:
        _forget_globals(run, scope.parent, function)


def _name(node: ir.Node) -> str:
    return node.name if isinstance(node, (ir.Function, ir.Class)) else ""


def _callers_first(nodes: list[ir.Node]) -> list[ir.Node]:
    """What others mention comes last: by then it has usually been seen with real arguments."""
    bodies = {node: node.body if isinstance(node, ir.Class) else [node] for node in nodes}
    mentioned: set[str] = set()
    for node, body in bodies.items():
        for each in body:
            if isinstance(each, ir.Function) and (isinstance(node, ir.Class) or each is node):
                mentioned |= each.mentions - {_name(node)}
    return sorted(nodes, key=lambda node: _name(node) in mentioned)


@contextmanager
def _entry(run: Run, node: ir.Node) -> Iterator[None]:
    # A `main` that some launcher calls.
    is_long = node.end - node.start > 3000 and run.budget is not FOR_TESTS
    run.steps, run.step_limit = 0, SCRIPT_STEPS // 3 if is_long else ENTRY_STEPS
    run.is_borrowing = not (is_long and isinstance(node, ir.Function) and node in run.module.body)
    run.worn = frozenset(each for each, steps in run.spent.items() if steps > WORN_STEPS)
    with run.store.scratch(), run.inside(node, None):
        yield


def _unknown_arguments(run: Run, function: Function, skip: int) -> Arguments:
    arguments, is_usual = Arguments([]), run.store.trusts(Assumption.INVENTED_CALLER)
    for parameter in function.node.parameters[skip:]:
        if parameter.kind == "*":
            arguments.unplaced = (Symbol(Reason.PARAMETER),)
        elif parameter.kind == "**":
            arguments.more_keywords = True
        else:
            default = _usual_value(run, function, parameter.name) if is_usual else None
            value: Value = Symbol(Reason.PARAMETER, name=parameter.name)
            if isinstance(default, (Api, Class, Function, Instance)):
                value = default
            elif isinstance(default, Const):
                value = Symbol(Reason.PARAMETER, name=parameter.name, default=default)
                run.store.make_option(value)
            if parameter.kind == "positional":
                arguments.positional.append(Passed(value))
            else:
                arguments.keywords[parameter.name] = Passed(value)
    return arguments


def _usual_value(run: Run, function: Function, parameter: str) -> Value | None:
    """Its default, unless the program has built the class with another size, or with a part."""
    default, first = function.defaults.get(parameter), run.first_calls.get(function.node)
    given = first.parameters[parameter] if first else None
    if default is None and isinstance(given, Instance):
        return given
    if default is None or given is None or as_int(default) is None:
        return default
    return by_default(given) if as_int(given) is not None else None


def _enter_function(run: Run, bare: Function, decorated: Value, receiver: Value | None) -> None:
    arguments = _unknown_arguments(run, bare, skip=receiver is not None)
    if receiver is not None:
        arguments = arguments.after(Passed(receiver))
    for prepare in run.library.on_entry:
        prepare(run.host, bare, arguments.values())
    while isinstance(decorated, Wrapped) and decorated.kind != "within":
        if decorated.kind == "hidden":  # it may switch autograd
            run.store.write(run.store.ambient, GRAD_MODE, Symbol(Reason.CALL, "bool"))
        decorated = decorated.callee
    for callee in (decorated, bare):
        if callee is decorated or bare.node not in run.entered:  # a decorator held the call back
            result = calls.call(run, callee, arguments, bare.node)
            if isinstance(result, Stream):
                streams.drain(run, result)
        if bare is decorated:
            return


def _enter_class(run: Run, cls: Class) -> None:
    methods = [
        each
        for each in cls.node.body
        if isinstance(each, ir.Function) and each in run.definitions and each not in run.entered
    ]
    if not methods:
        return
    with _entry(run, cls.node):
        instance = _unknown_instance(run, cls)
        for driver in _inherited_drivers(run, cls, {each.name for each in methods}):
            with _entry(run, driver.node):
                _enter_function(run, driver, driver, instance)
        for base, name in run.library.drivers.items():
            if isinstance(instance, Instance) and instance.is_a(base):
                with _entry(run, cls.node):
                    calls.call(run, Api(name), Arguments.of(instance), cls.node)
        methods.sort(key=lambda each: each.name.startswith("_"))
        usual = run.library.called_as  # a helper that calls it may take only one way through it
        for node in sorted(_callers_first(list(methods)), key=lambda n: _name(n) not in usual):
            bare, decorated = run.definitions[node]
            if node in run.entered or not isinstance(bare, Function):
                continue
            kind = decorated.kind if isinstance(decorated, Wrapped) else None
            receiver = {"staticmethod": None, "classmethod": cls}.get(kind or "", instance)
            with _entry(run, node):
                _enter_function(run, bare, decorated, receiver)


def _inherited_drivers(run: Run, cls: Class, hooks: set[str]) -> Iterator[Function]:
    """The methods of base classes that call some hooks in a loop, as `fit` calls `one_epoch`."""
    for base in cls.lineage:
        for name, method in list(base.slots.items()) if isinstance(base, Class) else ():
            if not isinstance(method, Function) or name in ("__init__", *run.library.called_as):
                continue
            if method.node.mentions & hooks and objects.class_member(run, cls, name) is method:
                loops = (n for n in ir.walk(*method.node.body) if isinstance(n, (ir.For, ir.While)))
                if any(isinstance(n, ir.Attribute) and n.name in hooks for n in ir.walk(*loops)):
                    yield method


def _unknown_instance(run: Run, cls: Class) -> Value:
    """An instance as any method might find it: constructed, and then used for some time."""
    initializer = objects.class_member(run, cls, "__init__")
    arguments = Arguments([], more_keywords=True)
    if isinstance(initializer, Function):
        arguments = _unknown_arguments(run, initializer, skip=1)
    first_region = len(run.regions)
    instance = definitions.construct(run, (cls, *cls.lineage), arguments, cls.node)
    constructors = {each.function.node for each in run.regions[first_region:] if each.function}
    if isinstance(instance, Instance):
        for part in _with_parts(instance):
            for ancestor in part.lineage:
                body = ancestor.node.body if isinstance(ancestor, Class) else ()
                for method in _run_after(constructors, body):
                    _forget_what_it_changes(run, part, method)
        for name, value in instance.slots.items():
            is_replaced = _is_untrained_data(value) and name in _set_from_outside(run.module)
            if is_replaced or _is_placeholder(value):
                instance.slots[name] = Symbol(Reason.PARAMETER, name=name)
    return instance


def _run_after(constructors: set[ir.Function], body: Sequence[ir.Node]) -> list[ir.Function]:
    """The methods of a class that construction did not run, and its helpers that those use too."""
    methods = [each for each in body if isinstance(each, ir.Function)]
    used = {name for each in methods if each not in constructors for name in each.mentions}
    return [e for e in methods if e not in constructors or e.name in used - {"__init__"}]


def _is_placeholder(value: Value) -> bool:
    """It keeps a place for the owner or a subclass to fill."""
    if isinstance(value, Items):
        return bool(value.values) and all(map(_is_empty, value.values))
    return value == NONE or _is_empty(value)


def _is_untrained_data(value: Value) -> bool:
    return isinstance(value, Array) or (isinstance(value, Tensor) and not value.is_parameter)


@lru_cache(maxsize=8)
def _set_from_outside(module: ir.Module) -> frozenset[str]:
    """The attributes that its methods set on a part of their object, as in `self.cell.z = z`."""
    bodies = (each.body for each in module.body if isinstance(each, ir.Class))
    methods = (e for body in bodies for e in body if isinstance(e, ir.Function))
    setting = [each for each in methods if len(each.stored_attributes) > 1]
    targets = (t for e in ir.walk(*setting) if isinstance(e, ir.Assign) for t in e.targets)
    return frozenset(
        t.name for t in targets if isinstance(t, ir.Attribute) and type(t.value) is not ir.Name
    )


def _is_empty(value: Value) -> bool:
    return isinstance(value, Tensor) and value.shape.dims == (0,) and not value.is_parameter


def _with_parts(instance: Instance) -> list[Instance]:
    """It, and the project's objects that its constructor made for it."""
    found = {instance: None}
    for each in (pending := [instance]):
        for part in each.slots.values():
            if not isinstance(part, Instance) or not isinstance(part.cls, Class):
                continue
            if part not in found and part.epoch >= instance.epoch:
                found[part] = None
                pending.append(part)
    return list(found)


def _builds_a_sibling(run: Run, method: ir.Function, part: Value) -> bool:
    """Whether it names another class from the package of a library's object, and not its own."""
    if not (isinstance(part, Instance) and isinstance(part.cls, Api)):
        return False
    package, _, own = part.cls.name.rpartition(".")
    siblings = {name for name in method.mentions if f"{package}.{name}" in run.library.bases}
    return bool(siblings) and own not in siblings


def _forget_what_it_changes(run: Run, instance: Instance, method: ir.Function) -> None:
    """Any method may have run before: it may have set an attribute, or called one of its own."""
    stored = method.stored_attributes & instance.slots.keys()
    if not method.mentions.isdisjoint(("__dict__", "vars", "setattr")):
        stored |= {
            k for k, v in instance.slots.items() if _is_untrained_data(v) and k.isidentifier()
        }
    for name in sorted(stored):
        havoc.forget(run, [old := instance.slots[name]])
        if name in method.stored_attributes and _builds_a_sibling(run, method, old):
            instance.slots[name] = replacement(old, name)
        else:
            instance.slots[name] = names.unknown_unless_object(old, name)
    for statement in method.body:
        match statement:
            case ir.Expression(
                value=ir.Call(callee=ir.Attribute(value=ir.Attribute() as held, name=called))
            ) if called in run.library.moves:
                havoc.forget(run, [instance.slots.get(held.name, NONE)])

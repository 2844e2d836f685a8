"""`def` and `class`, and making instances."""

from torchlint.domain.join import replacement
from torchlint.domain.objects import (
    Arguments,
    Class,
    Function,
    Instance,
    Passed,
    Scope,
    Super,
    Wrapped,
)
from torchlint.domain.slots import DICT_CLASS, ENTRIES
from torchlint.domain.values import NONE, Api, Container, Items, Reason, Symbol, Value
from torchlint.interp import calls, expressions, names, objects, statements
from torchlint.interp.state import Frame, Run
from torchlint.syntax import ir


def make_function(frame: Frame, node: ir.Function) -> Function:
    defaults = {
        each.name: expressions.evaluate(frame, each.default)
        for each in node.parameters
        if each.default
    }
    scope = frame.scope.parent if frame.defining and frame.scope.parent else frame.scope
    scope.is_captured = True
    return Function(node, scope, defaults, frame.defining)


def define(frame: Frame, node: ir.Function | ir.Class) -> bool:
    run = frame.run

    def build() -> Value:
        is_function = isinstance(node, ir.Function)
        bare = make_function(frame, node) if isinstance(node, ir.Function) else _class(frame, node)
        value: Value = bare
        for decorator in reversed(node.decorators):
            limit, run.step_limit = run.step_limit, run.steps + run.budget.decorator_steps
            value = _decorate(frame, decorator, value, is_function)
            run.step_limit = limit
        # A closure of a guessed path must not be entered as if that path were sure.
        is_own = node.source is run.module.source and not (frame.function and run.is_guessing)
        if is_own and not any(_compiles(frame, each) for each in node.decorators):
            run.definitions.setdefault(node, (bare, value))
        return value

    for each in node.decorators:
        if isinstance(each, ir.Attribute) and each.name in ("setter", "deleter"):
            if each.name == "setter" and isinstance(node, ir.Function):
                names.bind(frame, f"{node.name}=", make_function(frame, node))
            return True  # the property's own name stays with its getter
    is_imported = frame.scope.parent is None and node.source is not run.module.source
    # A class may derive from what its own name meant before, so that one cannot wait.
    if is_imported and node.name not in frame.scope.slots and not _fills_neighbour(frame, node):
        names.bind(frame, node.name, names.Deferred(lambda: names.at_import_time(run, build)))
    else:
        names.bind(frame, node.name, build())
    return True


def _compiles(frame: Frame, decorator: ir.Node) -> bool:
    """The body of a kernel only looks like Python."""
    written = decorator.callee if isinstance(decorator, ir.Call) else decorator
    if not all(isinstance(each, (ir.Name, ir.Attribute)) for each in ir.walk(written)):
        return False
    meaning = expressions.evaluate(frame, written)
    return isinstance(meaning, Api) and meaning.name in frame.run.library.compilers


def _fills_neighbour(frame: Frame, node: ir.Function | ir.Class) -> bool:
    """Whether a decorator is a method of an object in the same file, such as a registry."""
    for each in node.decorators:
        match each.callee if isinstance(each, ir.Call) else each:
            case ir.Attribute(value=ir.Name(name=name)) if isinstance(
                frame.scope.slots.get(name), Instance
            ):
                return True
    return False


def _decorate(frame: Frame, decorator: ir.Node, value: Value, is_function: bool) -> Value:
    """An unknown decorator may make anything of a function. A class it is taken to register."""
    run = frame.run
    callee = expressions.evaluate(frame, decorator)
    result: Value = callee
    if isinstance(callee, Api) and callee.name in run.library.bases:  # a context manager's class
        callee = calls.call(run, callee, Arguments([]), decorator)
    is_modelled = not isinstance(callee, Api) or callee.name in run.library.rows
    if is_modelled and not isinstance(callee, Symbol):
        result = calls.call(run, callee, Arguments.of(value), decorator)
    if isinstance(result, (Function, Class, Wrapped)):
        return result
    if not is_function or (isinstance(value, Wrapped) and value.kind != "within"):
        return value
    return Wrapped("hidden", value)


def unwrapped(value: Value) -> Function | None:
    while isinstance(value, Wrapped):
        value = value.callee
    return value if isinstance(value, Function) else None


def _class(frame: Frame, node: ir.Class) -> Class:
    run = frame.run
    bases = [expressions.evaluate(frame, each.value) for each in node.bases if not each.keyword]
    cls = run.store.new(Class(node, _linearized(run, bases)))
    scope = run.store.new(Scope(frame.scope, frame.scope.module))
    frame.scope.is_captured = True
    statements.block(Frame(run, scope, defining=cls), node.body)
    cls.slots.update((name, names.forced(value)) for name, value in scope.slots.items())
    for each in node.bases:
        made_by = expressions.evaluate(frame, each.value) if each.keyword == "metaclass" else None
        if isinstance(made_by, Class) and objects.class_member(run, made_by, "__call__"):
            cls.slots["__new__"] = made_by  # either way, the project's code makes the instances
    if Api("typing.NamedTuple") in cls.lineage:
        cls.record_fields = cls.declared_fields()
    for complete in run.library.on_class:
        complete(cls)
    hook = objects.class_member(run, Super(cls, cls), "__init_subclass__")
    if function := hook and unwrapped(hook):
        is_given = any(each.keyword for each in node.bases)
        calls.call(run, function, Arguments([Passed(cls)], more_keywords=is_given), node)
    return cls


def _linearized(run: Run, bases: list[Value]) -> tuple[Value, ...]:
    """Left to right and depth first, with each shared ancestor at its last place."""
    order: list[Value] = []
    for base in bases:
        if isinstance(base, Api) and base.name not in run.library.bases:
            base = names.from_source(run, base)
        if isinstance(base, Class):
            order += (base, *base.lineage)
        elif isinstance(base, Api):
            order += run.library.lineage(run.library.as_base.get(base.name, base.name))
        else:
            order.append(base if isinstance(base, Symbol) else Symbol(Reason.MERGE))
    last_places = dict.fromkeys(each for each in reversed(order) if each != Api("object"))
    return tuple(reversed(last_places))


def construct(run: Run, lineage: tuple[Value, ...], arguments: Arguments, node: ir.Node) -> Value:
    instance = run.store.new(Instance(lineage, node))
    cls = lineage[0]
    if isinstance(cls, Class):
        run.entered.add(cls.node)
        if maker := objects.class_member(run, cls, "<construct>"):
            return calls.call(run, maker, arguments.after(Passed(cls)), node)
        if _has_generated_constructor(lineage):
            return calls.call(run, Api("<record>"), arguments.after(Passed(instance)), node)
        if not run.library.knows_all(lineage):  # the base may fill the fields, as pydantic's does
            instance.has_unseen_base = run.library.has_unknown(lineage)
            for name in cls.declared_fields():
                if arguments.open or arguments.positional or name in arguments.keywords:
                    instance.slots[name] = Symbol(Reason.PARAMETER, name=name)
    if instance.is_a(DICT_CLASS):
        instance.slots[ENTRIES] = run.store.new(Container("dict", Items(()), node))
    initializer = objects.class_member(run, instance, "__init__")
    if initializer is not None:
        calls.call(run, initializer, arguments.after(Passed(instance)), node)
    elif arguments.positional or arguments.keywords:
        calls.call_unknown(run, cls, arguments, node)
    is_asked = isinstance(cls, Class) and node is not cls.node
    maker = objects.class_member(run, instance, "__new__") if is_asked else None
    if maker and not _only_allocates(maker):  # it may give another object
        return replacement(instance, "")
    return instance


def _only_allocates(maker: Value) -> bool:
    """As a `__new__` does that gives what its base class has made."""
    match maker.node.body if isinstance(maker, Function) else None:
        case [ir.Return(value=ir.Call() as made)]:
            return made.callee.text == "super().__new__"
        case [
            ir.Assign(targets=[target], value=ir.Call() as made),
            ir.Return(value=ir.Name() as given),
        ]:
            return made.callee.text == "super().__new__" and given.text == target.text
    return False


def _has_generated_constructor(lineage: tuple[Value, ...]) -> bool:
    for cls in lineage:
        if not isinstance(cls, Class) or "__init__" in cls.slots:
            return False
        if cls.record_fields is not None:
            return True
    return False


def _names_a_record(function: Function, name: ir.Name) -> bool:
    """Only a class of the same file is looked at, as another could load a file for nothing."""
    classes = (each for each in function.scope.module.body if isinstance(each, ir.Class))
    return any(each.name == name.name and each.decorators for each in classes)


def annotated(run: Run, function: Function, parameter: ir.Parameter, value: Value | None) -> Value:
    """What an annotation tells about an unknown argument."""
    symbol = value if isinstance(value, Symbol) else Symbol(Reason.PARAMETER, name=parameter.name)
    root = annotation = parameter.annotation
    while isinstance(root, ir.Attribute):
        root = root.value
    if annotation is None or not isinstance(root, ir.Name):
        return symbol
    if function.defaults.get(parameter.name) == NONE:
        return symbol
    if symbol.reason is Reason.PARAMETER and not symbol.slots and _names_a_record(function, root):
        cls = expressions.evaluate(Frame(run, function.scope), annotation)
        if isinstance(cls, Class) and cls.record_fields and not run.stack:
            return calls.call(run, Api("<usual_record>"), Arguments.of(cls), parameter)
    run.declared[symbol] = function.scope, annotation
    last = f".{annotation.text}".rpartition(".")[2]
    if not any(name.endswith(last) for name in run.library.annotations):
        return symbol  # resolving it could load a file for nothing
    meaning = expressions.evaluate(Frame(run, function.scope), annotation)
    refine = run.library.annotations.get(meaning.name) if isinstance(meaning, Api) else None
    return refine(run.host, symbol) if refine else symbol

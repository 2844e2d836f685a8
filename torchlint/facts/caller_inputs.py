"""Whether what the run saw at a place would be so for every caller that could exist.

The run knows only the callers in sight. So these questions go back through the code that makes a
value, and fail at whatever a caller supplies: a parameter, and all that hangs on one, `self` too.
Only the layers and methods of `self` are taken to give the kind of result that its class shows.
The machine counts as a caller, since the run follows only what happens with a GPU.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator

from torchlint.domain.events import ASSIGN, TEST, UNUSED, Event
from torchlint.domain.join import members
from torchlint.domain.tensors import Tensor, is_floating
from torchlint.domain.values import Symbol, Value, kind_of
from torchlint.facts.callers import COLLECTIONS
from torchlint.facts.trace import Trace, once
from torchlint.facts.variables import home_of, is_builtin, mentions_of, setter_of
from torchlint.libraries.pytorch.nn.losses import CLASS_LOSSES, POINTWISE_LOSSES
from torchlint.syntax import ir
from torchlint.syntax.ancestry import ancestors
from torchlint.syntax.names import names_in

# For an expression, the parts of it that decide some fact. None stands for all its parts.
Parts = Callable[[ir.Node], Iterable[ir.Node] | None]

_CASTS = frozenset({"bool", "byte", "char", "short", "int", "long", "half", "float", "double"})
_ONLY_ON_TENSORS = _CASTS | {"detach", "unsqueeze", "contiguous", "masked_fill", "log_softmax"}
_COMPARISONS = frozenset({"eq", "ne", "lt", "le", "gt", "ge"})
_SETS_DTYPE = _CASTS | _COMPARISONS | {"argmax", "argmin", "argsort", "isnan", "isinf", "nonzero"}
_TOTALS = ("sum", "mean", "norm", "prod", "std", "var", "max", "min")


@once
def _runs(trace: Trace) -> dict[ir.Node, list[Event]]:
    runs = defaultdict(list)
    for each in trace.events:
        if each.op not in (ASSIGN, TEST, UNUSED) and each.name not in ("__call__", "__iter__"):
            runs[each.node].append(each)
    return runs


def runs_at(trace: Trace, node: ir.Node) -> list[Event]:
    """Each time that an expression was computed. Of a module's call, what its layers did."""
    return _runs(trace).get(node, [])


def values_at(trace: Trace, node: ir.Node) -> Iterator[Value]:
    """All that an argument or an operand was seen to be, for every caller in sight."""
    for value in _passed_at(trace).get(node, ()):
        yield from members(value)


@once
def _passed_at(trace: Trace) -> dict[ir.Node, list[Value]]:
    found = defaultdict(list)
    for event in trace.events:
        if event.passed:
            for value, written in (*event.passed.positional, *event.passed.keywords.values()):
                if written and written.source is event.node.source and event.node.contains(written):
                    found[written].append(value)
    return found


def is_like_tensor(value: Value) -> bool:
    return isinstance(value, (Tensor, Symbol)) and not kind_of(value)


def may_be_tensor(trace: Trace, node: ir.Node) -> bool:
    """Whether no caller in sight puts a number, an array, a list or the like there."""
    return all(map(is_like_tensor, values_at(trace, node)))


def may_be_floats(trace: Trace, node: ir.Node) -> bool:
    """Whether no caller in sight puts anything there but a floating-point tensor."""
    dtypes = (getattr(each, "dtype", None) for each in values_at(trace, node))
    return may_be_tensor(trace, node) and all(not each or is_floating(each) for each in dtypes)


def always_fails(trace: Trace, event: Event) -> bool:
    """Whether each run of the event's expression has its fault."""
    kinds = {each.fault and each.fault.kind for each in runs_at(trace, event.node)}
    return len(kinds) == 1 and None not in kinds


def is_known_tensor(value: Value) -> bool:
    return isinstance(value, Tensor) and not value.is_inferred


def rests_on_caller(trace: Trace, node: ir.Node, parts: Parts = lambda _: None) -> bool:
    """Whether a caller has a say in an expression, or in the `parts` of it that matter."""
    if node.source is not trace.module.source:
        return True
    return any(each is None or each in trace.one_sided for each in _behind(trace, node, parts))


def rests_on_machine(trace: Trace, node: ir.Node) -> bool:
    """Whether an expression may differ in more than its device where there is no GPU."""
    return bool(trace.one_sided) and not trace.one_sided.isdisjoint(_behind(trace, node))


def _behind(trace: Trace, node: ir.Node, parts: Parts = lambda _: None) -> Iterator[ir.Node | None]:
    """The code that decides an expression, with a None for each piece that is out of sight."""
    pending, seen, followed = [node], {node}, set[object]()
    known = _known_sources(trace)
    while pending:
        yield (each := pending.pop())
        if isinstance(each, ir.Name):
            variable = names_in(trace.module).scope_at(each), each.name
            if variable in followed:
                continue
            followed.add(variable)
            if variable not in known:
                known[variable] = _sources(trace, each)
            if (inner := known[variable]) is None:
                yield None
                continue
        else:
            chosen = parts(each)
            inner = _returned(trace, each) or each.children() if chosen is None else list(chosen)
        pending += set(inner) - seen
        seen.update(inner)


def is_handed_in(trace: Trace, node: ir.Node) -> bool:
    """Whether an object is itself a caller's, and not the result of a computation here."""
    return rests_on_caller(
        trace, node, lambda each: () if isinstance(each, (ir.Call, ir.Binary, ir.Unary)) else None
    )


def keeps_type(trace: Trace, node: ir.Node) -> bool:
    """Whether what was seen to be a tensor is one for every caller."""
    return not rests_on_caller(trace, node, lambda each: _deciding_type(trace, each))


def keeps_dtype(trace: Trace, node: ir.Node) -> bool:
    """Whether what was seen to be a tensor is one for every caller, and has one dtype."""

    def deciding(each: ir.Node) -> Iterable[ir.Node] | None:
        if isinstance(each, ir.Subscript):
            return [each.value]
        runs = runs_at(trace, each)
        if runs and all(run.op.startswith("torch.") and run.name in _SETS_DTYPE for run in runs):
            return ()
        dtype = each.keyword("dtype") if isinstance(each, ir.Call) else None
        return [dtype] if dtype and _calls_torch(trace, each) else None

    return keeps_type(trace, node) and not rests_on_caller(trace, node, deciding)


def _deciding_type(trace: Trace, node: ir.Node) -> Iterable[ir.Node] | None:
    runs = runs_at(trace, node)
    gives_tensor = bool(runs) and all(is_known_tensor(each.result) for each in runs)
    match node:
        case ir.Call() if _calls_torch(trace, node):
            return ()
        case ir.Call(callee=ir.Attribute(value=ir.Name(name="self"))) if gives_tensor:
            return () if all(each.layer for each in runs) else None
        case ir.Call(callee=ir.Attribute(value=receiver, name=name)) if gives_tensor:
            if name in _ONLY_ON_TENSORS:
                return ()
            return [receiver] if runs[0].given.get("input") is receiver else None
        case ir.Subscript(value=whole) if gives_tensor:
            return [whole]
        case ir.Binary() if gives_tensor:  # one tensor among the operands is enough
            for name, operand in runs[0].given.items():
                if operand and is_known_tensor(runs[0][name]) and not is_handed_in(trace, operand):
                    return [operand]
    return None


def _calls_torch(trace: Trace, node: ir.Node) -> bool:
    return (names_in(trace.module).called(node) or "").startswith("torch.")


def _returned(trace: Trace, call: ir.Node) -> list[ir.Node]:
    """What `self.method(...)` returns, where the file has one such method, with one `return`."""
    match call:
        case ir.Call(callee=ir.Attribute(value=ir.Name(name="self"), name=name)):
            bodies = (each.body for each in names_in(trace.module).classes)
            methods = [e for body in bodies for e in body if getattr(e, "name", "") == name]
            entered = {e.function.node for e in trace.regions if e.node is call and e.function}
            if len(methods) == 1 and entered == set(methods):
                method = entered.pop()
                returns = [each for each in ir.walk(method) if isinstance(each, ir.Return)]
                if returns == method.body[-1:] and not (method.decorators or method.is_generator):
                    return returns[0].children()
    return []


@once
def _known_sources(trace: Trace) -> dict[object, list[ir.Node] | None]:
    """By scope and name: all those mentions have the same sources."""
    return {}


def _sources(trace: Trace, variable: ir.Name) -> list[ir.Node] | None:
    """The expressions that decide what a variable holds. None if some are out of sight."""
    module = trace.module
    home = home_of(module, variable)
    if home is None:
        is_known = is_builtin(module, variable, variable.name) or names_in(module).dotted(variable)
        return [] if is_known else None
    if any(each.name == variable.name for each in getattr(home.node, "parameters", ())):
        return None
    for each in getattr(home.node, "body", ()):
        if isinstance(each, ir.Function) and each.name == variable.name and each.decorators:
            return None
    mentions = mentions_of(module, variable)
    setters = {each: setter for each in mentions if (setter := setter_of(module, each))}
    found = [each for target, setter in setters.items() for each in _given(trace, setter, target)]
    is_read_later = home.node is module and names_in(module).scope_at(variable) is not home
    if is_read_later and any(_is_setting(module, each) for each in found):
        return None  # another file may set it before it calls
    if any(map(_is_collection, found)) and any(_is_lent(trace, each) for each in mentions):
        return None
    for mention in mentions:
        if put := list(_put_into(module, mention)):
            found += (*put, *_tests_around(module, mention))
    if len(setters) > 1:
        found += (test for each in setters.values() for test in _tests_around(module, each))
    return found


def _is_setting(module: ir.Module, value: ir.Node) -> bool:
    return isinstance(value, ir.Literal) or names_in(module).dotted(value) is not None


def _is_collection(value: ir.Node) -> bool:
    return isinstance(value, COLLECTIONS) and getattr(value, "kind", "") != "tuple"


def _is_lent(trace: Trace, mention: ir.Name) -> bool:
    """Whether it gets another name, or goes to code that is no library's."""
    match ancestors(trace.module, mention):
        case [ir.Assign(value=value), *_]:
            return value is mention
        case [ir.Argument(star=""), ir.Call() as call, *_]:
            is_library = names_in(trace.module).called(call) is not None
            return not (is_library or is_builtin(trace.module, call, call.callee.text))
    return False


def _given(trace: Trace, setter: ir.Node, target: ir.Node) -> list[ir.Node]:
    match setter:
        case ir.Assign(targets=[ir.Display(items=targets)], value=ir.Node() as value):
            whole = (_returned(trace, value) or [value])[0]
            parts = whole.items if isinstance(whole, ir.Display) else []
            is_plain = not any(isinstance(each, ir.Starred) for each in (*targets, *parts))
            if is_plain and target in targets and len(parts) == len(targets):
                return [parts[targets.index(target)]]
    fields = ("value", "iterable", "manager")
    return list(filter(None, (getattr(setter, field, None) for field in fields)))


def _put_into(module: ir.Module, mention: ir.Name) -> Iterator[ir.Node]:
    """As by `rows.append(x)`, `rows[i] = x` and `state.rows = x`."""
    match ancestors(module, mention):
        case [ir.Attribute(), ir.Call(arguments=arguments), ir.Expression(), *_]:
            yield from arguments
        case [
            ir.Subscript() | ir.Attribute() as place,
            ir.Assign(targets=targets, value=value),
            *_,
        ]:
            if value and place in targets and place.value is mention:
                yield value


def _tests_around(module: ir.Module, node: ir.Node) -> Iterator[ir.Node]:
    for each in ancestors(module, node):
        if isinstance(each, (ir.If, ir.While)):
            yield each.test
        elif isinstance(each, ir.Match):
            yield each.subject


def keeps_rank(trace: Trace, subject: ir.Node) -> bool:
    """Whether every caller gets a tensor without dimensions."""

    def deciding(node: ir.Node) -> Iterable[ir.Node] | None:
        runs = runs_at(trace, node)
        if not runs or not isinstance(node, ir.Call) or any(e.star for e in node.arguments):
            return None
        if all(each.op in (*CLASS_LOSSES, *POINTWISE_LOSSES) for each in runs):
            return [node.callee, *node.arguments[2:]]
        return () if all(each.name in _TOTALS and len(each.given) == 1 for each in runs) else None

    return keeps_type(trace, subject) and not rests_on_caller(trace, subject, deciding)


def deciding_number(trace: Trace, node: ir.Node) -> Iterable[ir.Node] | None:
    """Some expressions give a Python number whatever they are given."""
    match node:
        case ir.Call(callee=ir.Attribute(name="item" | "numel")):
            return ()
        case ir.Call(callee=ir.Name(name="len" | "int" | "float" as word)):
            return () if is_builtin(trace.module, node, word) else None
    return None

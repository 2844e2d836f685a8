from collections.abc import Iterator

from torchlint.domain.events import ASSIGN, Event
from torchlint.domain.library import LIBRARY
from torchlint.domain.tensors import Tensor
from torchlint.domain.values import Api, Class, Instance, Value
from torchlint.facts.absence import called_name, unseen_calls
from torchlint.facts.callers import is_in_script
from torchlint.facts.order import held_by
from torchlint.facts.trace import Trace
from torchlint.fixes import build
from torchlint.fixes.edit import Fix
from torchlint.fixes.placing import add_before
from torchlint.libraries.pytorch.nn.module import MODULE, is_module
from torchlint.rules.finding import Finding, Step
from torchlint.rules.modules.instances import Method, constructions, header, runs_of
from torchlint.rules.rule import Severity, file_rule
from torchlint.rules.symptom import raises_later
from torchlint.syntax import ir
from torchlint.syntax.names import names_in


@file_rule(
    "TL421",
    "missing-super-init",
    Severity.ERROR,
    remedy="start the constructor with `super().__init__()`",
    symptom=raises_later(r"before Module\.__init__|has no attribute '_"),
)
def missing_super_init(trace: Trace) -> Iterator[Finding]:
    """A module's constructor does not call `super().__init__()`, or calls it too late.

    Until that has run, assigning a layer or a parameter raises, and so does calling the module.
    A class with no `forward` that its file never builds may be a mixin, and is not reported.

    ## Bad
    ```python
    from torch import nn

    class Head(nn.Module):
        def __init__(self):
            self.out = nn.Linear(4, 2)

    head = Head()
    ```

    ## Good
    ```python
    from torch import nn

    class Head(nn.Module):
        def __init__(self):
            super().__init__()
            self.out = nn.Linear(4, 2)

    head = Head()
    ```
    """
    for built in constructions(trace):
        if not LIBRARY.knows_all(built.module.lineage) or _may_be_mixin(built):
            continue
        if skipping := _skips_module(trace, built.definition):
            message = f"`{skipping.text}` does not run the constructor of `nn.Module`"
            edits = build.replace(skipping, "super()")
            fix = build.make_fix("use `super()`", edits, safe=_is_proven(trace, built))
            yield Finding(skipping, message, fix=fix, remedy="write `super()`, with no arguments")
        own = [each for each in trace.inside(built.region) if each.receiver is built.module]
        start = next((each for each in own if each.op in LIBRARY.bases), None)
        stop = start.index if start else built.region.stop
        stored = [each for each in own if each.op == ASSIGN and each.index < stop]
        part = next((each for each in stored if _is_part(each["value"])), None)
        if not (part or (stored and not start and _has_forward(built.module))) or _may_start_unseen(
            trace, built, stop
        ):
            continue
        if not (part or stored[0]).speculative:
            yield _finding(trace, _innermost(trace, built), part or stored[0], start)


def _may_be_mixin(built: Method) -> bool:
    """Nothing here builds it, and it cannot run by itself: a subclass may start the module."""
    return isinstance(built.module.node, ir.Class) and not _has_forward(built.module)


def _is_proven(trace: Trace, built: Method) -> bool:
    """Whether the script itself raises. Starting a module twice drops the layers that it has."""
    runs = [each for each in runs_of(trace, "__init__") if each.definition is built.definition]
    stored = (
        each for each in held_by(trace.find(ASSIGN), built.region) if each.receiver is built.module
    )
    raises = any(_is_part(each["value"]) and is_in_script(trace, each) for each in stored)
    return raises and all(each.module.lineage[1:] == (Api(MODULE),) for each in runs)


def _skips_module(trace: Trace, constructor: ir.Function) -> ir.Node | None:
    """`super(Net)` is bound to no object, and `super(nn.Module, self)` starts after `Module`."""
    if constructor.source is not trace.module.source:
        return None
    calls = [
        each.value.callee.value
        for each in constructor.body
        if isinstance(each, ir.Expression) and isinstance(each.value, ir.Call)
        if isinstance(each.value.callee, ir.Attribute) and each.value.callee.name == "__init__"
    ]
    match calls:
        case [ir.Call(callee=ir.Name(name="super"), arguments=[first, *rest]) as call]:
            skips = not rest or names_in(trace.module).dotted(first.value) == MODULE
            return call if skips else None
    return None


def _has_forward(module: Instance) -> bool:
    """A class with no layers and no `forward` works as a plain object."""
    return any(isinstance(each, Class) and "forward" in each.slots for each in module.lineage)


def _is_part(value: Value) -> bool:
    return is_module(value) or (isinstance(value, Tensor) and value.is_parameter)


def _may_start_unseen(trace: Trace, built: Method, stop: int) -> bool:
    return any(
        called_name(call) == "__init__" or (call.passed and built.module in call.passed.values())
        for call in unseen_calls(trace, built.region.start, stop)
    )


def _innermost(trace: Trace, built: Method) -> Method:
    """The last constructor in the chain of `super()` calls, which is where it breaks."""
    return [each for each in runs_of(trace, "__init__") if each.module is built.module][-1]


def _finding(trace: Trace, culprit: Method, first: Event, start: Event | None) -> Finding:
    function = culprit.region.function
    name = function.owner.node.name if function and function.owner else culprit.module.class_name
    if start:
        message = f"`{first.node.text}` is assigned before `super().__init__()` has run"
        remedy = "move `super().__init__()` to the start of the constructor"
        return Finding(
            first.node, message, first, (Step(start.node, "it runs only here"),), remedy=remedy
        )
    steps = (Step(first.node, "this raises without it"),) if _is_part(first["value"]) else ()
    message = f"`{name}` never calls `super().__init__()`"
    return Finding(header(culprit.definition), message, first, steps, _add_call(trace, culprit))


def _add_call(trace: Trace, culprit: Method) -> Fix | None:
    function, body = culprit.region.function, culprit.definition.body
    if not (function and function.owner) or function.owner.lineage != (Api(MODULE),):
        return None  # another base class may want arguments
    first = next((each for each in body if not _is_docstring(each)), None)
    if first is None or first.source is not trace.module.source:
        return None
    if _skips_module(trace, culprit.definition) or _is_started_by_subclass(trace, culprit):
        return None
    edits = add_before(trace.module, first, "super().__init__()")
    return build.make_fix("call `super().__init__()`", edits, safe=_is_proven(trace, culprit))


def _is_started_by_subclass(trace: Trace, culprit: Method) -> bool:
    started = {each.receiver for each in trace.find(MODULE)}
    runs = (each for each in runs_of(trace, "__init__") if each.definition is culprit.definition)
    return any(each.module in started for each in runs)


def _is_docstring(statement: ir.Node) -> bool:
    return isinstance(statement, ir.Expression) and isinstance(statement.value, ir.Literal)

"""Whether, and when, the constructor of a module runs that of `nn.Module`."""

from torchlint.domain.events import ASSIGN, Event
from torchlint.domain.library import LIBRARY
from torchlint.domain.objects import Class, Instance
from torchlint.domain.tensors import Tensor
from torchlint.domain.values import Api, Value
from torchlint.facts.absence import called_name, unseen_calls
from torchlint.facts.callers import is_in_script
from torchlint.facts.modules.instances import Method, runs_of
from torchlint.facts.order import held_by
from torchlint.facts.trace import Trace
from torchlint.libraries.pytorch.nn.module import MODULE, is_module
from torchlint.syntax import ir
from torchlint.syntax.names import names_in


def may_be_mixin(built: Method) -> bool:
    """Nothing here builds it, and it cannot run by itself: a subclass may start the module."""
    return isinstance(built.module.node, ir.Class) and not _has_forward(built.module)


def surely_raises(trace: Trace, built: Method) -> bool:
    """Whether the script itself raises. Starting a module twice drops the layers that it has."""
    runs = [each for each in runs_of(trace, "__init__") if each.definition is built.definition]
    stored = (
        each for each in held_by(trace.find(ASSIGN), built.region) if each.receiver is built.module
    )
    raises = any(is_part(each["value"]) and is_in_script(trace, each) for each in stored)
    return raises and all(each.module.lineage[1:] == (Api(MODULE),) for each in runs)


def skips_module(trace: Trace, constructor: ir.Function) -> ir.Node | None:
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
    """A class with no layers works as a plain object, unless it is called through `forward`."""
    defined = {name for each in module.lineage if isinstance(each, Class) for name in each.slots}
    return "forward" in defined and "__call__" not in defined


def is_part(value: Value) -> bool:
    return is_module(value) or (isinstance(value, Tensor) and value.is_parameter)


def _may_start_unseen(trace: Trace, built: Method, stop: int) -> bool:
    return any(
        called_name(call) == "__init__" or (call.passed and built.module in call.passed.values())
        for call in unseen_calls(trace, built.region.start, stop)
    )


def innermost_constructor(trace: Trace, built: Method) -> Method:
    """The last constructor in the chain of `super()` calls, which is where it breaks."""
    return [each for each in runs_of(trace, "__init__") if each.module is built.module][-1]


def is_started_by_subclass(trace: Trace, culprit: Method) -> bool:
    started = {each.receiver for each in trace.find(MODULE)}
    runs = (each for each in runs_of(trace, "__init__") if each.definition is culprit.definition)
    return any(each.module in started for each in runs)


def assigned_too_early(trace: Trace, built: Method) -> tuple[Event, Event | None] | None:
    """The assignment that shows a module not to be started, and its start if that comes later."""
    own = [each for each in trace.inside(built.region) if each.receiver is built.module]
    start = next((each for each in own if each.op in LIBRARY.bases), None)
    stop = start.index if start else built.region.stop
    stored = [each for each in own if each.op == ASSIGN and each.index < stop]
    first = next((each for each in stored if is_part(each["value"])), None)
    if first is None and stored and not start and _has_forward(built.module):
        first = stored[0]
    if first is None or first.speculative or _may_start_unseen(trace, built, stop):
        return None
    return first, start

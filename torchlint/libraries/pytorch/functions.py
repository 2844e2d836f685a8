"""Code that autograd runs on the user's behalf: a custom `Function`, and checkpointing."""

from dataclasses import replace

from torchlint.domain.join import members
from torchlint.domain.library import LIBRARY, Call, Host
from torchlint.domain.objects import Arguments, Class, Function, Passed
from torchlint.domain.store import GRAD_MODE
from torchlint.domain.tensors import Tensor, data_in, presumed
from torchlint.domain.values import FALSE, NONE, Api, Const, Items, Reason, Symbol, Value
from torchlint.libraries.pytorch.results import derive

FUNCTION = "torch.autograd.Function"
APPLY = f"{FUNCTION}.apply"
# Facts: `backward`, its definition; `returned` and `expected`, two counts.
WRONG_GRADIENT_COUNT = "wrong gradient count"
_COUNT_GRADIENTS = f"{FUNCTION}.<gradients>"


def _own(call: Call, cls: Class, name: str) -> Function | None:
    found = call.host.attribute(cls, name, call.node)
    return found if isinstance(found, Function) else None


def _has_own_setup(cls: Class) -> bool:
    return any(isinstance(c, Class) and "setup_context" in c.slots for c in (cls, *cls.lineage))


def _without_grad(call: Call, function: Function, arguments: Arguments) -> Value:
    ambient = call.store.ambient
    outer = ambient.slots[GRAD_MODE]
    call.store.write(ambient, GRAD_MODE, FALSE)
    result = call.host.call(function, arguments, call.node)
    call.store.write(ambient, GRAD_MODE, outer)
    return result


@LIBRARY.row(APPLY, "cls", is_classmethod=True)
def _apply(call: Call) -> Value:
    """`forward` runs unrecorded, and its results then join the graph of the arguments."""
    cls, arguments = call.receiver, call.rest
    call.event.inputs = data_in(arguments.values())
    if not isinstance(cls, Class) or not (forward := _own(call, cls, "forward")):
        return call.unknown()
    if not arguments.open:
        call.invoke(_COUNT_GRADIENTS, cls, Const(len(arguments.positional)))
    if not _has_own_setup(cls):
        arguments = arguments.after(Passed(Symbol(Reason.PARAMETER)))
    return _attached(call, _without_grad(call, forward, arguments))


def _attached(call: Call, result: Value) -> Value:
    if isinstance(result, Items):  # some of them may be marked as not differentiable
        return replace(result, values=tuple(call.unknown() for _ in result.values))
    return derive(call, result.shape, result.dtype) if type(result) is Tensor else call.unknown()


@LIBRARY.row(_COUNT_GRADIENTS, "cls, count")
def _count_gradients(call: Call) -> Value:
    """Extra gradients are accepted if they are None."""
    cls, expected = call.receiver, call.integer("count")
    if not isinstance(cls, Class) or not (backward := _own(call, cls, "backward")):
        return NONE
    parameters = backward.node.parameters
    if expected is None or any(each.kind != "positional" for each in parameters):
        return NONE
    forward = _own(call, cls, "forward")
    if forward and "mark_non_differentiable" in forward.node.mentions and len(parameters) == 2:
        return NONE  # no gradient reaches its one output
    gradients = (Tensor(Symbol(Reason.PARAMETER)) for _ in parameters[1:])
    result = _without_grad(call, backward, Arguments.of(Symbol(Reason.PARAMETER), *gradients))
    for each in members(result):
        returned = each if isinstance(each, Items) else Items((each,), bool(presumed(each)))
        extra = any(isinstance(value, Tensor) for value in returned.values[expected:])
        if returned.exact and (extra or len(returned.values) < expected):
            count, definition = len(returned.values), backward.node
            call.fail(WRONG_GRADIENT_COUNT, backward=definition, returned=count, expected=expected)
    return NONE


def _count_without_caller(host: Host, function: Function, values: list[Value]) -> None:
    """Nothing here applies the function, so take the arguments that its `forward` requires."""
    cls = function.owner
    if function.node.name != "backward" or not cls or Api(FUNCTION) not in cls.lineage:
        return
    forward = getattr(cls.slots.get("forward"), "callee", None)
    if isinstance(forward, Function):
        kinds = [each.kind for each in forward.node.parameters if each.default is None]
        if set(kinds) == {"positional"} and len(kinds) == len(forward.node.parameters):
            count = Const(len(kinds) - (not _has_own_setup(cls)))
            host.call(Api(_COUNT_GRADIENTS), Arguments.of(cls, count), function.node)


_CHECKPOINT_OPTIONS = "use_reentrant preserve_rng_state context_fn determinism_check debug"


@LIBRARY.row("torch.utils.checkpoint.checkpoint", "function", keeps_choices=True)
def _checkpoint(call: Call) -> Value:
    passed, options = call.rest, _CHECKPOINT_OPTIONS.split()
    keywords = {name: each for name, each in passed.keywords.items() if name not in options}
    result = call.host.call(call["function"], replace(passed, keywords=keywords), call.node)
    return _checkpointed(call, passed.values(), result)


@LIBRARY.row("torch.utils.checkpoint.checkpoint_sequential", "functions, segments, input")
def _checkpoint_sequential(call: Call) -> Value:
    functions, value = call.iterate(call["functions"]), call["input"]
    if not functions.exact:
        return call.unknown()
    for each in functions.values:
        value = call.invoke(each, value)
    return _checkpointed(call, [call["input"]], value)


def _checkpointed(call: Call, inputs: list[Value], result: Value) -> Value:
    """A reentrant checkpoint has a graph only if an input has one, whatever its parameters."""
    option = call.rest.keywords.get("use_reentrant")
    has_graph = any(isinstance(each, Tensor) and each.requires_grad for each in inputs)
    if has_graph or (option and option.value == FALSE) or not isinstance(result, Tensor):
        return result
    return result.but(requires_grad=None, is_leaf=None) if result.requires_grad else result


LIBRARY.add_class(FUNCTION)
LIBRARY.aliases["torch.autograd.function.Function"] = FUNCTION
LIBRARY.on_entry.append(_count_without_caller)

"""Rewrite `Variable(x)`, which makes a new tensor object that has no graph."""

from collections.abc import Iterable

from torchlint.domain.events import ASSIGN, UNKNOWN_CALL, Event, Region
from torchlint.domain.join import members
from torchlint.domain.tensors import Tensor
from torchlint.domain.values import NONE, Value
from torchlint.facts.bindings import stores_in
from torchlint.facts.caller_inputs import is_known_tensor, keeps_type, rests_on_caller, runs_at
from torchlint.facts.control import calls_around
from torchlint.facts.provenance import origin, upstream
from torchlint.facts.trace import MUTATION, Trace, identity, once
from torchlint.facts.variables import home_of, setter_of
from torchlint.facts.versions.uses import Survey
from torchlint.fixes import build
from torchlint.fixes.versions.rewrite import Declined, Rewrite
from torchlint.libraries.pytorch.autograd import SET_REQUIRES_GRAD
from torchlint.syntax import ir
from torchlint.syntax.ancestry import ancestors, statement_of
from torchlint.syntax.names import names_in

VARIABLE = ("torch.autograd.Variable", "torch.autograd.variable.Variable")
MERGED_WITH_TENSOR = (0, 4)
_MAY_BE_ITSELF = frozenset("cuda cpu to type type_as long float double half contiguous".split())
_KEEP_HISTORY = _MAY_BE_ITSELF.union(
    "view reshape t squeeze unsqueeze clone zero_ normal_ uniform_".split()
)
_FACTORIES = frozenset(
    {"zeros", "ones", "empty", "full", "rand", "randn", "randint", "randperm", "eye", "arange"}
    | {"linspace", "from_numpy", "tensor", "zeros_like", "ones_like", "rand_like", "randn_like"}
)


def unwrap(found: Survey, code: Rewrite) -> None:
    match ancestors(code.module, code.call):
        case [ir.Assign() as statement, *_] | [ir.Display(), ir.Assign() as statement, *_] if (
            _changes_nothing(found, statement)
        ):
            code.edits.append(build.delete_statement(code.module, statement))
            return
    given = code.bind("data requires_grad?")
    data, requires_grad = given["data"], given.get("requires_grad")
    if any(NONE in members(each.receiver) for each in runs_at(found.trace, code.call)):
        raise Declined  # it gives an empty tensor
    code.safe &= not _may_be_none(code.module, data)
    suffix = "" if _is_new_and_plain(code, data) or _is_idle(found, code.call) else ".detach()"
    if requires_grad and requires_grad.text != "False":
        switch = "" if requires_grad.text == "True" else requires_grad.text
        suffix += f".requires_grad_({switch})"
    code.replace(code.call, build.operand(data) + suffix if suffix else data.text)


def _changes_nothing(found: Survey, statement: ir.Assign) -> bool:
    """As in `x, y = Variable(x), Variable(y)`, where neither has a graph."""
    is_in_class = isinstance(ancestors(found.module, statement)[0], ir.Class)
    if len(statement.targets) != 1 or statement.value is None or is_in_class:
        return False
    targets, values = (
        each.items if isinstance(each, ir.Display) else [each]
        for each in (statement.targets[0], statement.value)
    )
    return len(targets) == len(values) and all(
        isinstance(value, ir.Call)
        and found.names.called(value) in VARIABLE
        and _is_idle(found, value)
        and value.arguments[0].text == target.text
        for target, value in zip(targets, values, strict=True)
    )


def _may_be_none(module: ir.Module, data: ir.Node) -> bool:
    """Whether it is a parameter that defaults to None, or an attribute that is set to it."""
    if isinstance(data, ir.Attribute):
        stores = (each for each in stores_in(module) if each.text == data.text)
        setters = (setter_of(module, each) for each in stores)
        return any(isinstance(e, ir.Assign) and e.value and e.value.text == "None" for e in setters)
    home = home_of(module, data) if isinstance(data, ir.Name) else None
    parameters = getattr(home and home.node, "parameters", ())
    return any(
        each.name == data.text and each.default and each.default.text == "None"
        for each in parameters
    )


def _is_idle(found: Survey, call: ir.Call) -> bool:
    """Whether the tensor has no graph for any caller, and needs no object of its own."""
    is_plain = [each.text for each in call.arguments[1:]] in ([], ["requires_grad=False"])
    runs = runs_at(found.trace, call)
    if not is_plain or not runs or rests_on_caller(found.trace, call):
        return False
    return all(_is_left_alone(found.trace, each) for each in runs)


def _is_left_alone(trace: Trace, wrap: Event) -> bool:
    """Whether nothing could tell the old object from the new one."""
    old = wrap.receiver
    if not isinstance(old, Tensor) or old.is_inferred or old.is_parameter:
        return False
    call = next(iter(calls_around(wrap)), wrap.region.entry)
    if old.requires_grad is not False or not (old.origin and call.holds(old.origin)):
        return False  # what outlives a call can be changed by its caller
    if calls_around(wrap) and not all(_is_own_constant(each, call) for each in upstream(old)):
        return False
    if _is_held(wrap):
        return False
    changes = (each for each in trace.find(MUTATION) if identity(each.receiver) is old.identity)
    written = (each for made in changes if made.passed for each in made.passed.values())
    if any(getattr(each, "requires_grad", False) for each in written):
        return False
    if _keeps_a_name(trace, wrap):
        return False
    both = (old.identity, identity(wrap.result))
    for each in trace.events[wrap.stop : wrap.region.entry.stop]:
        if each.op == UNKNOWN_CALL or each.op.startswith("?."):
            touched: Iterable[Value] = each.inputs
        elif each.op == ASSIGN:
            touched = [each["owner"]]
        else:
            touched = [each.receiver] if each.mutates or each.op == SET_REQUIRES_GRAD else []
        if any(identity(value) in both for value in touched):
            return False
    return True


def _is_own_constant(value: Value, call: Region) -> bool:
    """A caller may turn autograd on, or thaw a layer or a tensor from outside the call."""
    if not isinstance(value, Tensor):
        return True
    made = value.origin
    return bool(made and call.holds(made) and not made.layer and not value.requires_grad)


def _is_held(wrap: Event) -> bool:
    """Whether the old object is an element or an attribute of something, and so lives on."""
    node = wrap.node.arguments[0].value if isinstance(wrap.node, ir.Call) else wrap.node
    while isinstance(node, ir.Call) and isinstance(node.callee, ir.Attribute):
        if node.callee.name not in _MAY_BE_ITSELF:
            return False
        node = node.callee.value
    made = origin(wrap.receiver)
    return isinstance(node, (ir.Subscript, ir.Attribute)) and not (made and made.node is node)


def _keeps_a_name(trace: Trace, wrap: Event) -> bool:
    """Whether the old object outlives the statement, so that unseen code may meet both."""
    statement, _ = statement_of(trace.module, wrap.node) or (None, None)
    targets = statement.targets if isinstance(statement, ir.Assign) else []
    rebound = {each.text for each in ir.walk(*targets)}
    chain = upstream(
        wrap.receiver, lambda each: getattr(origin(each), "name", "") in _MAY_BE_ITSELF
    )
    named = (
        each for value in chain if isinstance(value, Tensor) for each in trace.assignments(value)
    )
    return any(each.index < wrap.index and each.node.text not in rebound for each in named)


def _is_new_and_plain(code: Rewrite, node: ir.Node) -> bool:
    """Whether an expression makes a tensor object of its own that has no graph."""
    match node:
        case ir.Attribute(name="data", value=owner):
            runs = runs_at(code.use.trace, node)
            is_tensor = bool(runs) and all(is_known_tensor(each.receiver) for each in runs)
            return is_tensor and keeps_type(code.use.trace, owner)
        case ir.Binary(left=left, right=right):
            tensors = [each for each in (left, right) if not isinstance(each, ir.Literal)]
            return bool(tensors) and all(_is_new_and_plain(code, each) for each in tensors)
        case ir.Call(callee=callee) if not any(
            each.star == "**" or each.keyword in ("requires_grad", "out") for each in node.arguments
        ):
            package, _, word = (names_in(code.module).called(node) or "").rpartition(".")
            if package in ("torch", "torch.cuda"):
                return word in _FACTORIES or (
                    word.endswith("Tensor") and _gets_no_tensor(code, node)
                )
            if isinstance(callee, ir.Attribute) and not package:
                if node in _calls_of_own_code(code.use.trace):
                    return False
                if callee.name in ("detach", "argmax", "new_zeros", "new_ones"):
                    return True
                if callee.name == "new":
                    return _gets_no_tensor(code, node)
                is_constant = all(isinstance(each.value, ir.Literal) for each in node.arguments)
                keeps = callee.name in _KEEP_HISTORY or (callee.name == "fill_" and is_constant)
                return keeps and _is_new_and_plain(code, callee.value)
    return False


@once
def _calls_of_own_code(trace: Trace) -> set[ir.Node]:
    return {each.node for each in trace.regions if each.function}


def _gets_no_tensor(code: Rewrite, call: ir.Call) -> bool:
    """A legacy constructor that is given a tensor keeps its graph."""
    match call.arguments:
        case [ir.Argument(star="*")]:
            return False
        case [ir.Argument(value=value)]:
            is_numpy = (names_in(code.module).called(value) or "").startswith("numpy.")
            return is_numpy or isinstance(value, (ir.Literal, ir.Display, ir.Comprehension))
    return True


def retype(code: Rewrite) -> None:
    """No value has the exact type `Variable` today, so a comparison with it never holds."""
    match ancestors(code.module, code.use.node)[0]:
        case (
            ir.Binary(
                left=ir.Call(callee=ir.Name(name="type"), arguments=[subject]),
                operator="==" | "is" | "!=" | "is not" as operator,
            ) as test
        ):
            negation = "" if operator in ("==", "is") else "not "
            code.safe, tensor = False, code.spell("torch.Tensor")
            code.replace(test, f"{negation}{code.builtin('isinstance')}({subject.text}, {tensor})")
        case _:
            code.rename_type("torch.Tensor")

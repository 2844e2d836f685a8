import re
from collections.abc import Iterator
from functools import partial

from torchlint.facts.trace import Trace
from torchlint.fixes import build
from torchlint.fixes.imports import is_unused, remove_unused_import
from torchlint.rules.finding import Finding
from torchlint.rules.rule import Severity, file_rule
from torchlint.rules.versions.rewrite import Rewrite, fix_by
from torchlint.rules.versions.uses import Survey, survey
from torchlint.syntax import ir
from torchlint.syntax.ancestry import ancestors
from torchlint.syntax.names import names_in

VARIABLE = ("torch.autograd.Variable", "torch.autograd.variable.Variable")
MERGED_WITH_TENSOR = (0, 4)
_KEEP_HISTORY = frozenset(
    {"cuda", "cpu", "to", "type", "type_as", "long", "float", "double", "half", "view", "reshape"}
    | {"t", "squeeze", "unsqueeze", "clone", "contiguous", "fill_", "zero_", "normal_", "uniform_"}
)
_CHANGES_THE_OBJECT = re.compile(
    r"\.(requires_grad|data) *=[^=]|\.(requires_grad|resize|resize_as|(un)?squeeze|t|transpose)_\("
)
_FACTORIES = frozenset(
    {"zeros", "ones", "empty", "full", "rand", "randn", "randint", "randperm", "eye", "arange"}
    | {"linspace", "from_numpy", "tensor", "zeros_like", "ones_like", "rand_like", "randn_like"}
)


@file_rule("TL139", "variable-wrapper", Severity.ADVICE, remedy="use the tensor itself")
def variable_wrapper(trace: Trace) -> Iterator[Finding]:
    """`Variable` has been merged with `Tensor` since torch 0.4.

    `Variable(x)` still runs, and means `x.detach()`: it cuts `x` from its graph without saying so.
    The fix keeps that meaning, and leaves out the `detach` where there is no graph to cut.

    ## Bad
    ```python
    import torch
    from torch.autograd import Variable

    weight = Variable(torch.zeros(3), requires_grad=True)
    ```

    ## Good
    ```python
    import torch

    weight = torch.zeros(3).requires_grad_()
    ```
    """
    found = survey(trace)
    if found.version < MERGED_WITH_TENSOR or "Variable" not in trace.module.source.text:
        return
    for use in found.uses:
        if use.name not in VARIABLE:
            continue
        if use.imported:
            message = "`Variable` is a leftover from before torch 0.4, and is never used"
            fix = remove_unused_import(use.module, use.imported, is_broken=False)
            if is_unused(use.module, use.imported) and not use.is_guarded():
                yield Finding(use.node, message, fix=fix)
        elif not (use.call and use.call.keyword("volatile")) and not use.is_guarded():
            title = "use the tensor itself" if use.call else "use `torch.Tensor`"
            fix = fix_by(partial(_unwrap, found) if use.call else _retype, use, title)
            yield Finding(use.call or use.node, "`Variable` is not needed since torch 0.4", fix=fix)


def _retype(code: Rewrite) -> None:
    """No value has the exact type `Variable` today, so a comparison with it never holds."""
    match ancestors(code.module, code.use.node)[0]:
        case (
            ir.Binary(
                left=ir.Call(callee=ir.Name(name="type"), arguments=[subject]),
                operator="==" | "is" | "!=" | "is not" as operator,
            ) as test
        ):
            negation = "" if operator in ("==", "is") else "not "
            code.safe = False
            code.replace(
                test, f"{negation}isinstance({subject.text}, {code.spell('torch.Tensor')})"
            )
        case _:
            code.rename_type("torch.Tensor")


def _unwrap(found: Survey, code: Rewrite) -> None:
    match ancestors(code.module, code.call):
        case [ir.Assign() as statement, *_] | [ir.Display(), ir.Assign() as statement, *_] if (
            _changes_nothing(found, statement)
        ):
            code.edits.append(build.delete_statement(code.module, statement))
            return
    given = code.bind("data requires_grad?")
    data, requires_grad = given["data"], given.get("requires_grad")
    suffix = "" if _is_new_and_plain(code, data) or _is_idle(found, code.call) else ".detach()"
    if requires_grad and requires_grad.text != "False":
        switch = "" if requires_grad.text == "True" else requires_grad.text
        suffix += f".requires_grad_({switch})"
    code.replace(code.call, build.operand(data) + suffix if suffix else data.text)


def _changes_nothing(found: Survey, statement: ir.Assign) -> bool:
    """As in `x, y = Variable(x), Variable(y)`, where neither has a graph."""
    if len(statement.targets) != 1 or statement.value is None:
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


def _is_idle(found: Survey, call: ir.Call) -> bool:
    """Whether the tensor has no graph for any caller, and needs no object of its own."""
    is_plain = [each.text for each in call.arguments[1:]] in ([], ["requires_grad=False"])
    if not is_plain or _CHANGES_THE_OBJECT.search(found.module.source.text):
        return False
    runs = found.inputs_of(call)
    mentioned = {each.name for each in ir.walk(call) if isinstance(each, ir.Name)}
    return bool(runs) and all(
        tensor
        and tensor.requires_grad is False
        and not any(mentioned & each.parameters.keys() for each in event.region.outward())
        for event, tensor in runs
    )


def _is_new_and_plain(code: Rewrite, node: ir.Node) -> bool:
    """Whether an expression makes a tensor object of its own that has no graph."""
    match node:
        case ir.Attribute(name="data"):
            return True
        case ir.Binary(left=left, right=right):
            tensors = [each for each in (left, right) if not isinstance(each, ir.Literal)]
            return bool(tensors) and all(_is_new_and_plain(code, each) for each in tensors)
        case ir.Call(callee=callee) if not node.keyword("requires_grad"):
            owner, _, word = (names_in(code.module).called(node) or "").rpartition(".")
            if owner in ("torch", "torch.cuda"):
                return word in _FACTORIES or (
                    word.endswith("Tensor") and _gets_no_tensor(code, node)
                )
            if isinstance(callee, ir.Attribute) and not owner:
                if callee.name in ("detach", "argmax", "new_zeros", "new_ones"):
                    return True
                if callee.name == "new":
                    return _gets_no_tensor(code, node)
                return callee.name in _KEEP_HISTORY and _is_new_and_plain(code, callee.value)
    return False


def _gets_no_tensor(code: Rewrite, call: ir.Call) -> bool:
    """A legacy constructor that is given a tensor keeps its graph."""
    match call.arguments:
        case [ir.Argument(star="", value=value)]:
            is_numpy = (names_in(code.module).called(value) or "").startswith("numpy.")
            return is_numpy or isinstance(value, (ir.Literal, ir.Display, ir.Comprehension))
    return True

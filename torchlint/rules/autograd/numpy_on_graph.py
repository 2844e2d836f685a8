from collections.abc import Iterator
from dataclasses import replace

from torchlint.domain.events import UNKNOWN_CALL, Event
from torchlint.domain.join import members
from torchlint.domain.tensors import Place, Tensor, presumed
from torchlint.domain.values import Api, Value
from torchlint.facts.callers import is_same_for_all
from torchlint.facts.exports import TO_NUMPY, Export, exports
from torchlint.facts.graph import (
    callee_of,
    carries_graph,
    follows_test_of_graph,
    is_model_call,
    is_opaque,
)
from torchlint.facts.provenance import KEEPS_VALUES, origin, roots
from torchlint.facts.trace import Trace, identity
from torchlint.fixes.build import append, make_fix
from torchlint.fixes.edit import Fix
from torchlint.rules.autograd.reuse import is_trained
from torchlint.rules.autograd.updates import backward_passes
from torchlint.rules.autograd.wording import operation
from torchlint.rules.finding import Finding, Step
from torchlint.rules.quoting import quoted
from torchlint.rules.rule import Severity, file_rule
from torchlint.rules.symptom import raises

_KEEPS_GRAPH = KEEPS_VALUES | {"getitem", "softmax", "sigmoid", "exp", "mean", "sum", "clamp"}
_REDUCTIONS = {
    f"numpy.{name}" for name in "mean sum max min amax amin prod std var any all".split()
}


@file_rule(
    "TL240",
    "numpy-on-grad-tensor",
    Severity.ERROR,
    remedy="call `detach()` first, or compute the tensor under `torch.no_grad()`",
    symptom=raises("Can't call numpy\\(\\) on Tensor that requires grad", "graph"),
)
def numpy_on_graph(trace: Trace) -> Iterator[Finding]:
    """A tensor that requires grad is turned into a NumPy array.

    NumPy would drop the graph unnoticed, so torch refuses. Plotting, scikit-learn and NumPy's own
    functions all convert their arguments, also those inside a list. `model.eval()` does not turn
    autograd off.

    ## Bad
    ```python
    import torch

    scores = torch.nn.Linear(4, 2)(torch.randn(8, 4))
    print(scores.numpy())
    ```

    ## Good
    ```python
    import torch

    scores = torch.nn.Linear(4, 2)(torch.randn(8, 4))
    print(scores.detach().numpy())
    ```
    """
    for export in exports(trace):
        event, like = export.event, presumed(export.tensor)
        if event.speculative or not event.grad_enabled or (like and like.device is Place.GPU):
            continue
        if follows_test_of_graph(event):
            continue
        if carries_graph(export.tensor) or _is_from_model(trace, export.tensor):
            node, made = export.node, origin(export.tensor)
            what = quoted(node, "the tensor") if node else "a tensor in the list"
            steps = (Step(made.node, f"{operation(made)} computes it here"),) if made else ()
            fix = _detach(trace, export)
            message = f"{what} requires grad, so {export.reader} cannot convert it"
            finding = Finding(event.node, message, event, steps, fix)
            if _is_reduction(export):
                remedy = "give it `detach().cpu().numpy()`, or use the tensor's own method"
                finding = replace(finding, remedy=remedy, symptom=raises("TypeError", "type"))
            yield finding


def _is_reduction(export: Export) -> bool:
    """NumPy calls the tensor's method of that name, with keywords that it refuses, graph or not."""
    callee = export.event.args.get("callee", Api(export.event.op))
    return export.node is not None and isinstance(callee, Api) and callee.name in _REDUCTIONS


def _detach(trace: Trace, export: Export) -> Fix | None:
    """An array has no `detach`, and the same line may get one from elsewhere."""
    event, node = export.event, export.node
    if node is None:
        return None
    is_tensor = isinstance(export.tensor, Tensor) and not export.tensor.is_inferred
    is_proven = is_tensor and is_same_for_all(trace, event, node)
    if not is_proven and event.op != TO_NUMPY:
        runs = {each for each in trace.find(event.op) if each.node is event.node}
        if not runs <= {each.event for each in exports(trace) if each.node is node}:
            return None
    suffix = ".detach().cpu().numpy()" if _is_reduction(export) else ".detach()"
    return make_fix(f"add `{suffix}`", append(node, suffix), safe=is_proven)


def _is_from_model(trace: Trace, value: Value) -> bool:
    """Whether it is a loss that is backpropagated, or what a trainable model gave."""
    if carries_graph(value) is False:
        return False
    losses = {identity(each.receiver) for each in backward_passes(trace)}
    return all(
        identity(each) in losses or _is_trainable_call(trace, origin(each))
        for each in roots(value, _KEEPS_GRAPH)
    ) or all(identity(each) in losses for each in roots(value))


def _is_trainable_call(trace: Trace, call: Event | None) -> bool:
    if call is None or not is_opaque(call) or not call.grad_enabled:
        return False
    if call.op != UNKNOWN_CALL and not is_model_call(call):
        return False
    loaded = [origin(each) for root in members(callee_of(call)) for each in roots(root)]
    is_loaded_whole = all(each and each.op == "torch.load" for each in loaded)
    return is_loaded_whole or (is_model_call(call) and is_trained(trace, call))

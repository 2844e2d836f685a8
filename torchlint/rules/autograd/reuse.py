"""Which operations of a graph surely keep tensors for the backward pass."""

from torchlint.domain.events import Event
from torchlint.domain.values import Cell
from torchlint.facts.graph import carries_graph, is_model_call, likely_carries_graph
from torchlint.facts.passes import is_pasted
from torchlint.facts.trace import Trace
from torchlint.libraries.pytorch.nn.module import MODULE, parameters
from torchlint.libraries.pytorch.optim import STEP
from torchlint.rules.autograd.updates import cells_held, cells_of, in_same_run

# These keep something that no table of saved tensors names: indices, or their inner states.
_KEEP_MORE = frozenset({"embedding", "cross_entropy", "nll_loss", "log_prob", "rsample"})


def keeps_tensors(trace: Trace, event: Event) -> bool:
    if is_model_call(event):
        return bool(event.grad_enabled) and is_trained(trace, event)
    has_weights = event.layer is not None and any(map(carries_graph, parameters(event.layer)))
    if has_weights and event.grad_enabled:
        return True
    return bool(event.saves or event.name in _KEEP_MORE) and likely_carries_graph(event.result)


def is_trained(trace: Trace, call: Event) -> bool:
    """Whether the code shows that a module whose inside is not seen has trainable parameters."""
    module = call.receiver
    if is_pasted(module) or not isinstance(module, Cell):
        return is_pasted(module)
    cells = cells_of(parameters(module))
    return any(
        each.receiver is module or cells_held(each) & cells
        for each in in_same_run(trace, call, STEP, f"{MODULE}.zero_grad", f"{MODULE}.train")
    )

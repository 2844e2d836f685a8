"""Which layers behave differently after `train()` and after `eval()`."""

from torchlint.domain.events import Event
from torchlint.domain.join import members
from torchlint.domain.values import NONE, Symbol, Value, as_number
from torchlint.libraries.pytorch.nn.activations import DROPOUTS
from torchlint.libraries.pytorch.nn.attention import ATTENDING
from torchlint.libraries.pytorch.nn.layer import F
from torchlint.libraries.pytorch.nn.recurrent import RECURRENT

_RUNNING = (f"{F}.batch_norm", f"{F}.instance_norm")
# The operations that may depend on the mode, which each carries in `args["training"]`.
MODE_OPS = (*DROPOUTS, *_RUNNING, *RECURRENT, *ATTENDING, f"{F}.rrelu")


def _drops(rate: Value) -> bool:
    """A rate that the user chooses counts, unless it is zero by default."""
    if (number := as_number(rate)) is not None:
        return number > 0
    return isinstance(rate, Symbol) and bool(rate.name or rate.origin or rate.merged)


def depends_on_mode(event: Event) -> bool:
    """Whether the operation gives another result when `event["training"]` is another."""
    op, args = event.op, event.args
    if op in DROPOUTS:
        return not any(as_number(each) == 0 for each in members(args["p"]))
    if op in _RUNNING:
        return args["running_mean"] != NONE and args["training"] != NONE
    if op in RECURRENT:  # dropout acts between layers
        return _drops(args["dropout"]) and as_number(args["num_layers"]) != 1
    return _drops(args["dropout"]) if op in ATTENDING else op in MODE_OPS

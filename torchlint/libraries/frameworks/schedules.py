"""The learning-rate schedules of Transformers and Diffusers. Each is a `LambdaLR`."""

from torchlint.domain.library import LIBRARY, Call
from torchlint.domain.objects import Instance
from torchlint.domain.values import Value

_LAMBDA = "torch.optim.lr_scheduler.LambdaLR"
_WARM_UPS = "constant linear cosine cosine_with_hard_restarts polynomial_decay".split()
_MODULES = ("transformers", "transformers.optimization", "diffusers.optimization")
_SIGNATURE = "optimizer, num_warmup_steps=None, num_training_steps=None"


def _schedule(call: Call) -> Value:
    made = call.invoke(_LAMBDA, call["optimizer"], call.unknown())
    if isinstance(made, Instance):
        made.slots.update(call.event.args)
    return made


def _by_name(call: Call) -> Value:
    """Any other name may be that of a constant rate, or of a plateau."""
    return _schedule(call) if call.text("name") in _WARM_UPS[1:] else call.unknown("scheduler")


for _module in _MODULES:
    LIBRARY.add(f"{_module}.get_scheduler", f"name, {_SIGNATURE}", _by_name)
    for _name in _WARM_UPS:
        LIBRARY.add(f"{_module}.get_{_name}_schedule_with_warmup", _SIGNATURE, _schedule)

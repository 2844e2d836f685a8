"""`nn.init`, and the wrappers in `nn.utils` that reparametrise a layer."""

from torchlint.domain.library import LIBRARY, Call
from torchlint.domain.shapes import Shape, unknown_dim
from torchlint.domain.tensors import Tensor, current
from torchlint.domain.values import MISSING, NONE, Cell, Symbol, Value
from torchlint.libraries.pytorch.operands import as_tensor
from torchlint.libraries.pytorch.results import mutate

_KAIMING = "a=0, mode='fan_in', nonlinearity='leaky_relu'"
_INITIALISERS = {
    "uniform": "a=0.0, b=1.0",
    "normal": "mean=0.0, std=1.0",
    "trunc_normal": "mean=0.0, std=1.0, a=-2.0, b=2.0",
    "constant": "val",
    "ones": "",
    "zeros": "",
    "eye": "",
    "dirac": "groups=1",
    "xavier_uniform": "gain=1.0",
    "xavier_normal": "gain=1.0",
    "kaiming_uniform": _KAIMING,
    "kaiming_normal": _KAIMING,
    "orthogonal": "gain=1",
    "sparse": "sparsity, std=0.01",
}


def _given(call: Call) -> Value:
    return call["module"]


def _add_magnitude(call: Call) -> Value:
    """The weight stands for the direction, which has its shape."""
    name = call.text("name") or ""
    weight = current(call.owner.slots.get(name, NONE))
    if call.store.is_exact and isinstance(weight, Tensor):
        size = 1 if call.is_none("dim") else weight.shape.size(call.integer("dim"))
        magnitude = weight.but(
            identity=call.store.new(Cell()), shape=Shape((size or unknown_dim(),))
        )
        call.store.write(call.owner, f"{name}_g", magnitude)
    return call["module"]


def _drop_magnitude(call: Call) -> Value:
    if "weight_g" in call.owner.slots:
        call.store.write(call.owner, "weight_g", MISSING)
    return call["module"]


def _initialise(call: Call) -> Value:
    target = current(call["tensor"])
    call.event.grad_enabled = False
    if not isinstance(target, (Tensor, Symbol)):
        return call.unknown()
    call.event.args["tensor"] = target = as_tensor(call.host, target)
    return mutate(call, target)


for _name, _settings in _INITIALISERS.items():
    LIBRARY.add(
        f"torch.nn.init.{_name}_ torch.nn.init.{_name}", f"tensor, {_settings}", _initialise
    )
LIBRARY.add("torch.nn.init.calculate_gain", "nonlinearity", lambda call: call.unknown("number"))

# Each gives back the module that it was given, which computes what it did before.
for _name in ("weight_norm", "spectral_norm", "orthogonal"):
    _spellings = f"torch.nn.utils.parametrizations.{_name}"
    if _name != "orthogonal":
        _spellings += f" torch.nn.utils.{_name} torch.nn.utils.{_name}.{_name}"
        LIBRARY.add(f"torch.nn.utils.remove_{_name}", "module", _drop_magnitude)
    _transfer = _add_magnitude if _name == "weight_norm" else _given
    LIBRARY.add(_spellings, "module, name='weight', dim=0", _transfer)
LIBRARY.add("torch.nn.SyncBatchNorm.convert_sync_batchnorm", "module", _given)

"""The rows of `torch.nn` name their parameters, and default them, as torch does."""

import inspect

import pytest

from torchlint.domain.signature import signature
from torchlint.domain.values import Const
from torchlint.libraries.tables import library

torch = pytest.importorskip("torch")

ROWS = library().rows
LAYERS = sorted(name for name in dir(torch.nn) if f"torch.nn.{name}.__init__" in ROWS)
FUNCTIONS = sorted(
    name
    for name, function in vars(torch.nn.functional).items()
    if inspect.isfunction(function) and f"torch.nn.functional.{name}" in ROWS
)
# Layers whose forward pass the model takes for that of an unknown module.
UNDESCRIBED = {
    *("AdaptiveLogSoftmaxWithLoss", "Container", "CrossMapLRN2d", "LinearCrossEntropyLoss"),
    *("FractionalMaxPool2d", "FractionalMaxPool3d", "NLLLoss2d", "RNNBase", "RNNCellBase"),
}


def differences(row, real, skip):
    """A row may stop early, but what it lists is in torch's order and has torch's defaults."""
    form, parameters = signature(row.signature), inspect.signature(real).parameters
    if any(each.kind is each.VAR_POSITIONAL for each in parameters.values()):
        return []
    pairs = zip(form.positional[skip:], parameters, strict=False)
    found = [(ours, theirs) for ours, theirs in pairs if ours != theirs and theirs != "_stacklevel"]
    for name, default in form.defaults.items():
        theirs = parameters[name].default if name in parameters else inspect.Parameter.empty
        is_plain = isinstance(theirs, (int, float, str, type(None)))
        if is_plain and not (isinstance(default, Const) and default.value == theirs):
            found.append((name, theirs))
    return found


def test_constructors():
    found = {
        name: differences(ROWS[f"torch.nn.{name}.__init__"], getattr(torch.nn, name), skip=1)
        for name in LAYERS
    }
    assert {name: each for name, each in found.items() if each} == {}


def test_functions():
    found = {
        name: differences(
            ROWS[f"torch.nn.functional.{name}"], getattr(torch.nn.functional, name), 0
        )
        for name in FUNCTIONS
    }
    assert {name: each for name, each in found.items() if each} == {}


def test_every_layer_is_described():
    classes = {
        name
        for name, each in vars(torch.nn).items()
        if inspect.isclass(each) and issubclass(each, torch.nn.Module)
    }
    assert classes - set(LAYERS) == UNDESCRIBED


def test_base_classes_are_real():
    for name in LAYERS:
        real = {each.__name__ for each in getattr(torch.nn, name).__mro__}
        assert {each.name.split(".")[-1] for each in library().lineage(f"torch.nn.{name}")} <= real

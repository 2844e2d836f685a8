"""The rows for optimizers and schedulers against torch's own signatures."""

import inspect

import pytest

from torchlint.domain.signature import signature
from torchlint.domain.values import Const
from torchlint.libraries.pytorch import optim, schedulers


def _plain(value):
    return value.value if isinstance(value, Const) else tuple(map(_plain, value.values))


def _assert_starts_with(cls, text):
    ours = signature(text).defaults
    real = list(inspect.signature(cls).parameters.values())[: len(ours)]
    assert list(ours) == [each.name for each in real]
    for each in real:
        default = ours[each.name]
        assert (each.empty if default is None else _plain(default)) == each.default


@pytest.mark.parametrize("name", optim.SIGNATURES)
def test_optimizer_binds_arguments_as_torch_does(name):
    torch = pytest.importorskip("torch")
    _assert_starts_with(getattr(torch.optim, name), f"params, {optim.SIGNATURES[name]}")


@pytest.mark.parametrize("name", schedulers.SIGNATURES)
def test_scheduler_binds_arguments_as_torch_does(name):
    torch = pytest.importorskip("torch")
    _assert_starts_with(getattr(torch.optim.lr_scheduler, name), schedulers.SIGNATURES[name])

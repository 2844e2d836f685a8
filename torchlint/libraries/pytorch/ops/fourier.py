"""Fourier transforms."""

from torchlint.domain.library import Call
from torchlint.domain.shapes import Dim, Shape, as_dim, unknown_dim
from torchlint.libraries.pytorch import dtypes, shaping
from torchlint.libraries.pytorch.operation import operation


def _last_size(kind: str, size: Dim | None) -> Dim:
    """Of a real signal's spectrum, only one half is kept."""
    if size is not None and not kind.endswith("rfft"):
        return size
    if not isinstance(size, int):
        return unknown_dim()
    return size // 2 + 1 if kind == "rfft" else 2 * (size - 1)


def _transformed(kind: str) -> shaping.ShapePolicy:
    def policy(call: Call) -> Shape:
        shape = shaping.same(call)
        dims = [-1] if call.is_none("dim") else shaping.integers(call["dim"])
        if not dims or not call.is_none("s"):
            return shape.blurred()
        length = shape.size(dims[-1]) if call.is_none("n") else as_dim(call["n"])
        is_stated = kind == "irfft" and not call.is_none("n")
        size = as_dim(call["n"]) if is_stated else _last_size(kind, length)
        return shaping.resized(call, shape, dims[-1], size)

    return policy


for _kind in ("fft", "ifft", "rfft", "irfft"):
    _dtype = dtypes.real(dtypes.complex_of) if _kind == "irfft" else dtypes.complex_of
    for _suffix, _parameters in {
        "": "n=None, dim=-1", "2": "s=None, dim=(-2, -1)", "n": "s=None, dim=None",
    }.items():  # fmt: skip
        _signature = f"input:tensor, {_parameters}"
        operation(f"torch.fft.{_kind}{_suffix}", _signature, _transformed(_kind), _dtype)
for _name in ("fftshift", "ifftshift"):
    operation(f"torch.fft.{_name}", "input:tensor, dim=None")
for _name in ("stft", "istft"):
    _signature = "input:tensor, n_fft, hop_length=None, win_length=None, window:tensor=None"
    operation(_name, _signature, shaping.unknown, dtypes.always(None))

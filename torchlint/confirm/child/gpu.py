"""What happens to code that asks for CUDA where there is none.

`SimulatedGpu` keeps every tensor on the CPU, with real values and gradients, and tags the
storages that CUDA would hold. Views, `.data` and parameters share a storage, and so its tag.
"""

import sys
from collections.abc import Callable
from contextlib import nullcontext
from types import FrameType, SimpleNamespace
from typing import Any

import torch
from torch.utils._device import _device_constructors
from torch.utils._pytree import tree_map_only

from .calls import Call, tensors_in
from .cuda_checks import TAG, MixedCall, check_call, check_generator, on_gpu, storage_of, tag

__all__ = ["Elsewhere", "SimulatedGpu", "on_gpu"]

_CUDA = torch.device("cuda", 0)
_TYPES = {
    "Float": torch.float32,
    "Double": torch.float64,
    "Half": torch.float16,
    "Long": torch.int64,
    "Int": torch.int32,
    "Byte": torch.uint8,
    "Bool": torch.bool,
}
# The parts of torch that do their arithmetic as user code would. The rest sees the real device.
_LIKE_USER_CODE = (
    "torch.nn.modules",
    "torch.nn.functional",
    "torch.nn.utils.rnn",
    "torch.distributions",
    "torch.nn.init",
    "torch.optim.optimizer",
)
_RELAYS = ("torch.overrides", "torch._tensor", "torch.functional", "torch._jit_internal")
# These take tensors from any mix of devices, and their result is where the first one is.
_MIXING = frozenset(
    """data= view_as expand_as reshape_as resize_as_ is_same_size is_set_to result_type backward
    grad grad= new new_tensor __deepcopy__ _has_compatible_shallow_copy_type ctc_loss pad_sequence
    _pack_padded_sequence _pad_packed_sequence""".split()
)
# CUDA's autocast runs these in float32, and the CPU's does not.
_IN_FLOAT32 = frozenset(
    """softmax log_softmax softmin softplus sum prod cumsum cumprod logsumexp norm normalize pow exp
    expm1 log log2 log10 log1p rsqrt reciprocal layer_norm group_norm cosine_similarity""".split()
)
_STATISTICS = "memory_allocated memory_reserved max_memory_allocated max_memory_reserved"
_IDLE = "synchronize set_device empty_cache manual_seed manual_seed_all reset_peak_memory_stats"


def _is_cuda(device: Any) -> bool:
    if isinstance(device, (str, torch.device)):
        return str(device).startswith("cuda")
    return isinstance(device, int) and not isinstance(device, bool)


def _asked_by() -> str:
    """The module whose code made the current call."""
    frame: FrameType | None = sys._getframe(1)
    while frame:
        name = str(frame.f_globals.get("__name__"))
        if name not in _RELAYS and not name.startswith(f"{__package__}."):
            return name
        frame = frame.f_back
    return ""


def _asked_by_torch(but: tuple[str, ...] = ()) -> bool:
    name = _asked_by()
    return name.startswith("torch.") and not name.startswith(but)


def _legacy_type(name: str, dtype: torch.dtype, *, is_cuda: bool) -> Any:
    """A stand-in for `torch.FloatTensor` or `torch.cuda.FloatTensor` that knows of the tags."""
    real = getattr(torch, name)

    class Legacy(type):
        def __call__(cls, *args: Any, **_: Any) -> Any:
            if is_cuda:
                return real(*args).cuda()
            if any(isinstance(each, torch.Tensor) and each.dim() and each.is_cuda for each in args):
                raise TypeError("expected TensorOptions(device=cpu) (got device=cuda:0)")
            return real(*args)

        def __instancecheck__(cls, value: Any) -> bool:
            return isinstance(value, real) and value.is_cuda == is_cuda

    return Legacy(f"torch.{name}", (), {"dtype": dtype, "is_cuda": is_cuda})


class Elsewhere:
    """Sends what is meant for CUDA to another real device."""

    def __init__(self, device: str) -> None:
        self.device = device
        self.used = False
        self.is_default = False  # whether new tensors go to the GPU

    def install(self) -> None:
        if self.device != "cpu":
            self._claim_a_gpu()
        for name in _IDLE.split():
            setattr(torch.cuda, name, lambda *_, **__: None)
        for name in _STATISTICS.split():
            setattr(torch.cuda, name, lambda *_, **__: 0)
        torch.cuda.is_bf16_supported = lambda *_, **__: True
        torch.cuda.Event = _Event
        for name, dtype in _TYPES.items():
            setattr(torch.cuda, f"{name}Tensor", _legacy_type(f"{name}Tensor", dtype, is_cuda=True))
        if self.device == "cpu" and hasattr(torch.amp, "GradScaler"):
            construct = torch.amp.GradScaler.__init__
            torch.amp.GradScaler.__init__ = lambda it, device="", *rest, **named: construct(
                it, "cpu", *rest, **named
            )
        torch.cuda.amp.common.amp_definitely_not_available = lambda: False
        self._redirect_loading()
        self._redirect_generators()
        self._redirect_defaults()

    def _redirect_loading(self) -> None:
        load = torch.load

        def loaded(f: Any, map_location: Any = None, *args: Any, **kwargs: Any) -> Any:
            if not _is_cuda(map_location):
                return load(f, map_location, *args, **kwargs)
            content = load(f, self.device, *args, **kwargs)
            self.arrived(content)
            return content

        def moved(storage: Any, *_: Any, **__: Any) -> Any:
            return torch.empty(0, dtype=torch.uint8).set_(storage).cuda().untyped_storage()

        torch.load, torch.UntypedStorage.cuda = loaded, moved

    def _redirect_generators(self) -> None:
        real, elsewhere = torch.Generator, self.device

        class Kind(type(real)):  # type: ignore[misc]
            def __instancecheck__(cls, value: Any) -> bool:
                return isinstance(value, real)

        class Generator(real, metaclass=Kind):  # type: ignore[misc, valid-type]
            def __new__(cls, device: Any = "cpu") -> Any:
                if not _is_cuda(device):
                    return real(device)
                made = super().__new__(cls, elsewhere)
                setattr(made, TAG, True)
                return made

        torch.Generator = Generator

    def _redirect_defaults(self) -> None:
        set_device, set_type = torch.set_default_device, torch.set_default_tensor_type

        def set_default_device(device: Any) -> None:
            self.is_default = _is_cuda(device)
            set_device(None if self.is_default else device)

        def set_default_tensor_type(kind: Any) -> None:
            name = kind if isinstance(kind, str) else kind.__name__
            self.is_default = "cuda" in name or getattr(kind, "is_cuda", False)
            set_type(f"torch.{name.rpartition('.')[2]}")

        torch.set_default_device = set_default_device
        torch.set_default_tensor_type = set_default_tensor_type

    def _claim_a_gpu(self) -> None:
        answers = {
            "is_available": (True, False),
            "device_count": (1, 0),
            "current_device": (0, 0),
            "get_device_name": (self.device, ""),
            "device": (nullcontext(), nullcontext()),
        }
        for name, (to_users, to_torch) in answers.items():
            setattr(torch.cuda, name, _two_faced(to_users, to_torch))

    def arrived(self, value: Any) -> None:
        self.used = True

    def move(self, tensor: torch.Tensor) -> torch.Tensor:
        self.used = True
        return tensor.to(self.device)

    def run(self, call: Call) -> Any:
        name, kwargs = call.name, call.kwargs
        if name in ("device", "_parse_to") and not call.tensors:  # a number names a GPU
            first = call.args[0] if call.args else kwargs.get("device")
            if type(first) is int:
                named = {key: each for key, each in kwargs.items() if key != "device"}
                return call.function(f"cuda:{first}", *call.args[1:], **named)
            return call.run()
        if name == "cuda":
            return self.move(call.args[0])
        if name == "type" and getattr(call.argument(1, "dtype"), "is_cuda", False):
            return self.move(call.args[0].to(call.argument(1, "dtype").dtype))
        if name == "type" and "cuda" in (wanted := str(call.argument(1, "dtype"))):
            return self.move(call.args[0].type(wanted.replace(".cuda", "")))
        if name == "to" and _is_cuda(call.argument(1, "device")):
            return self.move(self._redirected(call).run())
        is_default = self.is_default and kwargs.get("device") is None
        if (
            is_default
            and call.function in _device_constructors()
            and not _asked_by_torch(_LIKE_USER_CODE)
        ):
            call = Call(call.function, call.args, kwargs | {"device": _CUDA})
        if name != "_parse_to" and _is_cuda(call.kwargs.get("device")):
            return self.make(call)
        return self.compute(call)

    def make(self, call: Call) -> Any:
        """Run a call that asks for its result on the GPU."""
        result = self._redirected(call).run()
        if any(result is each for each in call.tensors):
            return self.move(result)
        self.arrived(result)
        return result

    def _redirected(self, call: Call) -> Call:
        if "device" in call.kwargs:
            return Call(call.function, call.args, call.kwargs | {"device": self.device})
        return Call(call.function, (call.args[0], self.device, *call.args[2:]), call.kwargs)

    def compute(self, call: Call) -> Any:
        if call.name == "pin_memory":
            return call.args[0]
        if not _is_autocasting() or not call.tensors:
            return call.run()
        if call.name in _IN_FLOAT32 and call.tensors[0].dtype in (torch.float16, torch.bfloat16):
            call = Call(call.function, (call.tensors[0].float(), *call.args[1:]), call.kwargs)
        with torch.autocast(self.device, torch.get_autocast_dtype("cuda"), cache_enabled=False):
            return call.run()


class _Event(SimpleNamespace):
    """A `torch.cuda.Event` for which no time passes."""

    def record(self, *_: Any) -> None: ...
    def synchronize(self) -> None: ...

    def elapsed_time(self, _: Any) -> float:
        return 1.0


def _is_autocasting() -> bool:
    """Without an argument, torch answers for CUDA."""
    return bool(torch.is_autocast_enabled())


def _two_faced(to_users: Any, to_torch: Any) -> Callable[..., Any]:
    return lambda *_, **__: to_torch if _asked_by_torch() else to_users


class SimulatedGpu(Elsewhere):
    def __init__(self) -> None:
        super().__init__("cpu")

    def install(self) -> None:
        super().install()
        self._claim_a_gpu()
        for name, dtype in _TYPES.items():
            setattr(torch, f"{name}Tensor", _legacy_type(f"{name}Tensor", dtype, is_cuda=False))
        wrapper = torch.nn.DataParallel
        construct = wrapper.__init__

        def with_one_gpu(it: Any, module: Any, *args: Any, **kwargs: Any) -> None:
            construct(it, module.cuda(), *args, **kwargs)

        def scatter(it: Any, *args: Any, **kwargs: Any) -> Any:
            args, kwargs = tree_map_only(torch.Tensor, lambda each: each.cuda(), (args, kwargs))
            return it.module(*args, **kwargs)

        wrapper.__init__, wrapper.forward = with_one_gpu, scatter

    def arrived(self, value: Any) -> None:
        self.used = True
        tag(value)

    def move(self, tensor: torch.Tensor) -> torch.Tensor:
        if not on_gpu(tensor):
            tensor = tensor if torch.nn.parameter.is_lazy(tensor) else tensor.clone()
            self.arrived(tensor)
        return tensor

    def make(self, call: Call) -> Any:
        check_generator(call, draws_on_gpu=True)
        return super().make(call)

    def compute(self, call: Call) -> Any:
        tensors, name = call.tensors, call.name
        is_sized = call.function in _device_constructors() and not _copies_a_tensor(call)
        if is_sized or not any(map(on_gpu, tensors)):
            check_generator(call, draws_on_gpu=False)
            return tensors[0] if name == "pin_memory" else call.run()
        if name in ("device", "is_cuda", "is_cpu", "get_device"):
            return self._whereabouts(call)
        other = call.kwargs.get("tensor", call.argument(1, "other"))
        if name in ("to", "type_as") and isinstance(other, torch.Tensor):
            return self.move(call.run()) if on_gpu(other) else _to_host(call.run())
        if self._goes_to_host(call):
            return _to_host(call.run())
        if name == "type" and call.argument(1, "dtype") is None:
            return call.run().replace("torch.", "torch.cuda.")
        check_call(call)
        check_generator(call, draws_on_gpu=True)
        if name == "binary_cross_entropy" and _is_autocasting():
            raise RuntimeError("binary_cross_entropy and BCELoss are unsafe to autocast.")
        is_checked = not _asked_by_torch(but=(*_LIKE_USER_CODE, "torch.optim"))
        if is_checked and name not in _MIXING and not all(map(on_gpu, tensors)):
            with MixedCall(tensors) as mixed:
                result = super().compute(call)
            made = [each for each in tensors_in(result) if not mixed.is_on_cpu(each)]
        else:
            result, given = super().compute(call), {id(storage_of(each)) for each in tensors}
            made = [each for each in tensors_in(result) if id(storage_of(each)) not in given]
        if on_gpu(tensors[0]) or not (is_checked or name in _MIXING):
            # The sizes that come with a packed sequence stay on the CPU.
            self.arrived(made[:1] if name.endswith("ed_sequence") else made)
        return result

    @staticmethod
    def _whereabouts(call: Call) -> Any:
        if _asked_by_torch(but=_LIKE_USER_CODE if call.name == "device" else ()):
            return call.run()
        return {"device": _CUDA, "is_cuda": True, "is_cpu": False, "get_device": 0}[call.name]

    @staticmethod
    def _goes_to_host(call: Call) -> bool:
        target = call.argument(1, "device") if call.name == "to" else call.kwargs.get("device")
        if call.name == "type" and len(call.args) > 1:  # `torch.FloatTensor` is a CPU type
            return not isinstance(call.args[1], torch.dtype)
        if call.name == "cpu" or (isinstance(target, (str, torch.device)) and str(target) == "cpu"):
            return not _asked_by_torch(but=_LIKE_USER_CODE)
        return False


def _copies_a_tensor(call: Call) -> bool:
    """Other tensors that a constructor gets are only sizes, bounds and elements."""
    is_from_data = call.name in ("tensor", "as_tensor", "asarray")
    return is_from_data and isinstance(call.argument(0, "data"), torch.Tensor)


def _to_host(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.clone() if on_gpu(tensor) else tensor

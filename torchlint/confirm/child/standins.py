"""Values that take the place of what is missing."""

from __future__ import annotations

import re
import sys
from collections.abc import Callable, Iterator
from typing import Any

import torch

from .calls import leaves
from .inert import REPORTERS, reports
from .ledger import FACTS, LEDGER
from .plan import Fact

BATCH, SIZE, LENGTH = 4, 8, 8
_SET_BY_CONTEXTS = ("graph", "dtype", "device")
_KEEPS_SHAPE = {"to", "cuda", "cpu", "contiguous", "detach", "clone", "type", "type_as"}
_CASTS = {"float": "float32", "double": "float64", "long": "int64", "int": "int32", "bool": "bool"}
_BY_NAME: list[tuple[str, Any]] = [
    (r"(^|_)(use|is|no|with|has|get|set)_|^(cuda|bias|training|verbose|debug)$", None),
    (r"batch_?size$", BATCH),
    (r"(^|_)(workers|rank|gpu|seed|start_epoch|padding)$", 0),
    (r"(^|_)(stride|groups|dilation|world_size|ngpu|epoch|interval|freq|every)$", 1),
    (r"(^|_)(n?_?layers?|n?_?heads?|epochs|blocks|depth|steps|iters)$", 2),
    (r"kernel(_size)?$", 3),
    (r"(^|_)(lr|rate|dropout|drop|momentum|eps|decay|alpha|beta\d?|gamma|clip|margin)$", 0.1),
    (r"^(n|num|d)_|(dim|size|channels?|planes|features|width|hidden|classes|len|nc)s?$", SIZE),
]


class StandInInt(int):
    """A guessed number. An exception about its type names this class, and so confirms nothing."""


class StandInFloat(float):
    pass


class Unknown:
    """Takes any use. Given to torch, it becomes a tensor that suits the operation."""

    def __init__(
        self,
        name: str,
        fact: Fact | None = None,
        computed: bool = False,
        package: str | None = None,
    ) -> None:
        # `computed`: the real value would have come out of the user's tensors, graph and all.
        # `package`: it stands for missing code, which could do anything when it is called.
        self.__dict__.update(_name=name, _fact=fact or {}, _computed=computed, _package=package)

    def _part(self, name: str = "", *operands: Any) -> Unknown:
        computed = self._computed or any(
            isinstance(each, torch.Tensor) or (isinstance(each, Unknown) and each._computed)
            for each in operands
        )
        return Unknown(name or self._name, None, computed, self._package)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        if name == "shape":
            return UnknownShape(self._name)
        if name == "device":
            return torch.device(self._fact.get("device") or "cpu")
        value = by_name(name, self._part(f"{self._name}.{name}"))
        if isinstance(value, Unknown):
            value.__dict__["_owner"] = self
        return self.__dict__.setdefault(name, value)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        method, owner = self._name.rpartition(".")[2], self.__dict__.get("_owner")
        if method in ("tqdm", "track", "progress_bar") and args:
            return args[0]
        if method == "trange":
            return range(*args)
        if len(args) == 1 and not kwargs and hasattr(args[0], "__qualname__"):
            self._wraps_code()
            return args[0]  # a decorator
        if owner is not None and (result := _as_method(owner, method, args, kwargs)) is not None:
            return result
        LEDGER.omitted.append(f"{self._name}()")
        is_harmless = self._package in REPORTERS or reports(self._name)
        if not is_harmless and holds_weights((args, kwargs)):
            LEDGER.miss(f"`{self._name}` is a stand-in, and was handed the weights")
        is_model = any(isinstance(each, Unknown) for each in args) and owner is None
        result = self._part("", *args, *kwargs.values())
        result.__dict__["_computed"] |= is_model
        return result

    def _wraps_code(self) -> None:
        if self._package not in (None, *REPORTERS):
            LEDGER.guess(f"`{self._name}`", *_SET_BY_CONTEXTS)

    def keys(self) -> Unknown:
        """Real settings would have overridden others: `config.update(self)`."""
        LEDGER.guess(f"the keys of `{self._name}`", *FACTS)
        return self._part()

    def __getitem__(self, key: Any) -> Any:
        return by_name(key, self._part()) if isinstance(key, str) else self._part()

    def __iter__(self) -> Iterator[Any]:
        return (self[index] for index in range(BATCH))

    def __len__(self) -> int:
        LEDGER.fall_short(f"there was a stand-in for `{self._name}`")
        return LENGTH

    def __bool__(self) -> bool:
        _asked(self)
        return False

    def __index__(self) -> int:
        LEDGER.guess(f"`{self._name}`", "shape", "value")
        return SIZE

    def __float__(self) -> float:
        LEDGER.guess(f"`{self._name}`", "value")
        return 0.5

    def __enter__(self) -> Unknown:
        self._wraps_code()
        return self

    def __exit__(self, *_: object) -> None:
        return None

    def __setitem__(self, key: Any, value: Any) -> None:
        return None

    def __contains__(self, item: Any) -> bool:
        _asked(self)
        return False

    def __instancecheck__(self, instance: Any) -> bool:
        return False

    def __mro_entries__(self, bases: Any) -> tuple[type]:
        base = torch.nn.Module if re.search("Module|Model|Net", self._name) else object

        def new(kind: type, *_: Any, **__: Any) -> Any:
            LEDGER.guess(f"the base class `{self._name}`", "type")
            return object.__new__(kind)

        accept = {"__new__": new, "__init__": lambda instance, *_, **__: base.__init__(instance)}
        return (type("StandIn", (base,), accept),)

    def __format__(self, _: str) -> str:
        return repr(self)

    def __repr__(self) -> str:
        return "stand-in"

    def __fspath__(self) -> str:
        return repr(self)

    @classmethod
    def __torch_function__(cls, function: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        """Makes torch hand the call to the active mode, which fits a tensor."""
        return Unknown(getattr(function, "__name__", "result"), None, True)


def _asked(unknown: Unknown) -> None:
    """The user's code picks a value by a test whose answer is made up."""
    if not str(sys._getframe(2).f_globals.get("__name__")).startswith(("torch", f"{__package__}")):
        LEDGER.guess(f"the test of `{unknown._name}`", *FACTS)


def holds_weights(value: Any) -> bool:
    kinds = (torch.nn.Module, torch.nn.Parameter, torch.optim.Optimizer)
    return any(issubclass(type(each), kinds) for each in leaves(value))


def _operator(name: str) -> Callable[..., Any]:
    def operate(self: Unknown, *others: Any) -> Any:
        if not (others and isinstance(other := others[0], torch.Tensor)):
            return self._part("", *others)
        shape = tuple(other.shape)
        if "matmul" in name:
            shape = (*shape[:-2], *reversed(shape[-2:]))
        return getattr(tensor_for(self, shape, other.dtype, other.device), name)(*others)

    return operate


for _name in ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "matmul", "and", "or"):
    for _form in (f"__{_name}__", f"__r{_name}__"):
        setattr(Unknown, _form, _operator(_form))
for _name in ("neg", "abs", "invert", "round", "eq", "lt", "le", "gt", "ge"):
    setattr(Unknown, f"__{_name}__", _operator(f"__{_name}__"))


class UnknownShape(Unknown):
    """The shape of a stand-in."""

    def __getitem__(self, key: Any) -> Any:
        LEDGER.guess(f"`{self._name}`", "shape")
        return self if isinstance(key, slice) else BATCH if key == 0 else SIZE


def _as_method(owner: Unknown, method: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """What the methods of tensors and modules give, where later code depends on it."""
    fact = dict(owner._fact)
    if method == "size":
        return UnknownShape(owner._name)[args[0]] if args else UnknownShape(owner._name)
    if method == "item":
        return float(owner)
    if method == "parameters":
        LEDGER.guess(f"the parameters of `{owner._name}`", "graph")
        return owner.__dict__.setdefault("_weights", [torch.nn.Parameter(torch.ones(SIZE))])
    if method == "backward":  # only tensors have it, so its arguments can be put to the test
        LEDGER.guess(f"`{owner._name}`", "graph")
        torch.ones((), requires_grad=True).backward(*args, **kwargs)
        return owner
    if method == "type" and args and (kind := re.search(r"(\w+)Tensor", str(args[0]))):
        fact["dtype"] = _CASTS.get(kind[1].lower())
    elif method in _CASTS:
        fact["dtype"] = _CASTS[method]
    elif method in ("view", "reshape") and all(isinstance(each, int) for each in args):
        fact |= {"shape": [BATCH if each < 0 else each for each in args], "open": False}
        LEDGER.guess(f"`{owner._name}`", "shape")
    elif method not in _KEEPS_SHAPE:
        return None
    for each in (method, *args, *kwargs.values()):
        if isinstance(each, (str, torch.device)) and re.match("cuda|cpu|mps", str(each)):
            fact["device"] = str(each)
    return Unknown(owner._name, fact, owner._computed)


def by_name(name: str, otherwise: Unknown) -> Any:
    """A plausible setting, where the name says that it is one."""
    name = name.rpartition(".")[2].lower()
    if name == "device":
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    value = next((value for pattern, value in _BY_NAME if re.search(pattern, name)), None)
    if value is None or name == "size":
        return otherwise
    LEDGER.guess(f"`{name}`", "shape", "value")
    return StandInInt(value) if isinstance(value, int) else StandInFloat(value)


def from_fact(name: str, fact: Fact | None, computed: bool = False) -> Any:
    fact = fact or {}
    match fact.get("kind"):
        case "constant":
            return fact["value"]
        case "tuple":
            return tuple(from_fact(name, each, computed) for each in fact["items"])
        case "tensor" if not fact["open"] and None not in fact["shape"]:
            return tensor_for(Unknown(name, fact, computed))
        case "tensor":
            return Unknown(name, fact, computed)
        case "int" | "float" as kind:
            LEDGER.guess(f"`{name}`", "shape", "value")
            guessed = by_name(name, Unknown(name))
            return StandInInt(guessed) if kind == "int" else StandInFloat(guessed)
    unknown = Unknown(name, None, computed)
    return unknown if computed else by_name(name, unknown)


def tensor_for(
    unknown: Unknown,
    shape: tuple[int, ...] = (BATCH, SIZE),
    dtype: torch.dtype = torch.float32,
    device: Any = None,
) -> torch.Tensor:
    """What the model knows comes first. The arguments fill the gaps, and count as guesses."""
    fact, what = unknown._fact, f"`{unknown._name}`"
    known = [BATCH if each == "batch" else each for each in fact.get("shape", ())]
    if fact.get("open", True) or None in known:
        LEDGER.guess(what, "shape")
    if fact.get("open", True):
        known = [None] * (len(shape) - len(known)) + known
    wanted = shape if len(shape) == len(known) else (BATCH, *[SIZE] * len(known))
    sizes = [wanted[axis] if size is None else size for axis, size in enumerate(known)]
    if fact.get("dtype"):
        dtype = getattr(torch, fact["dtype"], dtype)
    else:
        LEDGER.guess(what, "dtype")
    if not (fact.get("device") or device):
        LEDGER.guess(what, "device")
    LEDGER.guess(what, "value")
    # Fractions suit probabilities and logarithms, and zeros suit any index or class.
    tensor = torch.rand(sizes) * 0.8 + 0.1 if dtype.is_floating_point else torch.zeros(sizes)
    device = fact.get("device") or device or "cpu"
    if device == "gpu":
        device = "cuda" if torch.cuda.is_available() else "cpu"
    tensor = tensor.to(dtype).to(device)
    if unknown._computed:  # here the model's facts are the very claims that are on trial
        LEDGER.guess(what, "shape", "dtype", "graph", "device")
        if dtype.is_floating_point and fact.get("requires_grad") is not False:
            tensor = tensor.requires_grad_().clone()
    tensor.__dict__["_stands_in"] = unknown._name
    return tensor


def name_if_made_up(value: Any) -> str | None:
    if isinstance(value, Unknown):
        return str(value._name)
    return value.__dict__.get("_stands_in") if isinstance(value, torch.Tensor) else None

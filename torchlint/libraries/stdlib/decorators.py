"""Decorators and context managers."""

from torchlint.domain.library import LIBRARY, Call, Transfer
from torchlint.domain.objects import Bound, Class, Function, Wrapped
from torchlint.domain.values import NONE, Api, Value

_UNCHANGED = "<unchanged>"  # a decorator that returns what it gets
_TRANSPARENT = """
    abc.abstractmethod functools.total_ordering typing.final
    typing.overload typing.override typing_extensions.override typing.no_type_check
    beartype.beartype typeguard.typechecked jaxtyping.jaxtyped typing_extensions.deprecated
    warnings.deprecated
"""


def _wrap(kind: str) -> Transfer:
    return lambda call: Wrapped(kind, call.receiver)


def transparent(call: Call) -> Value:
    """A decorator that changes nothing that matters here, with or without its own arguments."""
    passed = call.event.passed
    wrapped = passed.positional[0].value if passed and passed.positional else None
    return wrapped if isinstance(wrapped, (Function, Bound, Class, Wrapped)) else Api(_UNCHANGED)


@LIBRARY.row("functools.cache functools.lru_cache", "function=None")
def _cache(call: Call) -> Value:
    function = call["function"]
    is_given = isinstance(function, (Function, Wrapped))
    return Wrapped("cached", function) if is_given else Api("functools.cache")


@LIBRARY.row("functools.cached_property", "function")
def _cached_property(call: Call) -> Value:
    return Wrapped("property", Wrapped("cached", call["function"]))


def add_context(name: str, entered: Value | None = None) -> None:
    """A context manager that changes nothing that the model follows."""
    LIBRARY.add_class(name)
    LIBRARY.add(f"{name}.__enter__", "self", lambda call: entered or call.unknown())
    LIBRARY.add(f"{name}.__exit__", "self", lambda _: NONE)
    LIBRARY.add(f"{name}.__call__", "self, function", lambda call: call["function"])


for _name in ("staticmethod", "classmethod"):
    LIBRARY.add(_name, "function", _wrap(_name))
LIBRARY.add("property", "function", _wrap("property"))
LIBRARY.add("contextlib.contextmanager", "function", _wrap("contextmanager"))
LIBRARY.add(
    "functools.partial",
    "function",
    lambda call: Wrapped("partial", call.receiver, call.rest),
    keeps_choices=True,
)
LIBRARY.add(_UNCHANGED, "value", lambda call: call.receiver)
LIBRARY.add("typing.cast", "type, value", lambda call: call["value"], keeps_choices=True)
LIBRARY.add(_TRANSPARENT, "", transparent)
add_context("contextlib.nullcontext")
for _name in ("contextlib.suppress", "pytest.raises"):
    add_context(_name, entered=Api("Exception"))
for _name in ("abc.ABC", "typing.Generic", "typing.NamedTuple", "typing.Protocol"):
    LIBRARY.bases[_name] = None

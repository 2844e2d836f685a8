"""The modules that a program defines: how they are built, and what they hold."""

from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

from torchlint.domain.events import Event, Region
from torchlint.domain.library import LIBRARY
from torchlint.domain.objects import Instance
from torchlint.domain.tensors import Tensor
from torchlint.domain.values import Api, Value
from torchlint.facts.trace import Trace
from torchlint.libraries.pytorch.nn.module import MODULE, STAND_IN, modules
from torchlint.syntax import ir


class Method(NamedTuple):
    """One call of a method of a module."""

    region: Region
    module: Instance
    definition: ir.Function


def as_module(value: Value | None) -> Instance | None:
    return value if isinstance(value, Instance) and value.is_a(MODULE) else None


def method_run(region: Region) -> Method | None:
    module = as_module(region.receiver)
    return Method(region, module, region.function.node) if module and region.function else None


def methods_around(inner: Region) -> list[Method]:
    """The methods of modules that a region lies in, innermost first."""
    return [found for region in inner.outward() if (found := method_run(region))]


def module_forward_around(region: Region) -> Method | None:
    """The `forward` that a region lies in, unless a constructor lies between the two."""
    for each in region.outward():
        name = each.function.node.name if each.function else None
        if name in ("forward", "__init__") and (found := method_run(each)):
            return found if name == "forward" else None
    return None


def runs_of(trace: Trace, name: str) -> Iterator[Method]:
    """Each call of a module's method of this name."""
    for region in trace.regions:
        if region.function and region.function.node.name == name and (found := method_run(region)):
            yield found


def constructions(trace: Trace) -> Iterator[Method]:
    """The outermost `__init__` of each module whose class is the project's."""
    return (each for each in runs_of(trace, "__init__") if each.region.node is each.module.node)


def is_built_by_library(trace: Trace, construction: Region) -> bool:
    """As by `load_from_checkpoint`, whose own arguments are not the constructor's."""
    return any(e.index < construction.start < e.stop for e in trace.at(construction.node))


@cache
def _layer_classes() -> list[str]:
    return [name for name in LIBRARY.bases if name.startswith("torch.nn.")]


def layer_constructors(trace: Trace) -> list[Event]:
    """The constructions of torch's own modules, without the `__init__` calls of subclasses."""
    return [
        each
        for each in trace.find(*_layer_classes())
        if (made := as_module(each.receiver)) and isinstance(made.cls, Api)
    ]


def has_weights(module: Instance) -> bool:
    """Known to hold a parameter, itself or below."""
    return any(
        isinstance(value, Tensor) and value.is_parameter and key != STAND_IN
        for each in modules(module)
        for key, value in each.slots.items()
    )


def header(definition: ir.Function | ir.Class) -> ir.Node:
    """The span of `def name`, to mark in place of a whole definition."""
    text, start = definition.source.text, definition.start
    name = text.index(
        definition.name, start + len("class" if type(definition) is ir.Class else "def")
    )
    return ir.Node(definition.source, start, name + len(definition.name))

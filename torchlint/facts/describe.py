"""Values in words, for hovers and for tests of the model."""

from torchlint.domain.library import type_name
from torchlint.domain.objects import Class, Function, Instance
from torchlint.domain.tensors import Array, Device, Tensor
from torchlint.domain.values import (
    Api,
    Choice,
    Const,
    Container,
    Items,
    Predicate,
    Symbol,
    Value,
    content,
)

_MAX_DEPTH = 3


def _facts(value: Tensor | Array) -> str:
    facts = [str(value.shape) if value.shape.dims or not value.shape.open else None, value.dtype]
    if isinstance(value, Tensor):
        facts.append(value.device and value.device.name.lower())
        facts.append("requires_grad" if value.requires_grad else None)
    return " ".join(filter(None, facts))


def _listed(items: Items, depth: int) -> str:
    shown = [describe(each, depth + 1) for each in items.values] if depth < _MAX_DEPTH else []
    return ", ".join(shown + ["..."] * (not items.exact or len(shown) < len(items.values)))


def describe(value: Value, depth: int = 0) -> str:
    match value:
        case Tensor() | Array():
            return f"{type(value).__name__} {_facts(value)}".strip()
        case Const(constant):
            return repr(constant)
        case Symbol():
            return value.kind or "unknown"
        case Predicate(operator="not"):
            return "bool"
        case Items():
            return f"({_listed(value, depth)})"
        case Container():
            return f"{value.kind}[{_listed(content(value), depth)}]"
        case Choice():
            return " | ".join(
                dict.fromkeys(describe(each, depth) for _, each in value.alternatives)
            )
        case Instance():
            return f"{value.class_name} instance"
        case Function() | Class():
            return f"{type(value).__name__.lower()} {value.node.name}"
        case Api():
            return value.name
        case Device():
            return f"device {value.place.name.lower()}" if value.place else "device"
    return type_name(value) or "unknown"

"""What the model claims with no assumption, in a form that a real value can be held against."""

from collections import defaultdict
from dataclasses import dataclass, field

from tests.differential import tensor_disagreements, torch
from torchlint.domain.objects import Instance
from torchlint.domain.tensors import Tensor, current
from torchlint.domain.values import Choice, Const, Container, Items, content
from torchlint.engine.analysis import trace_of
from torchlint.libraries.pytorch.nn.module import MODULE, TRAINING
from torchlint.project.loader import Project
from torchlint.syntax import ir, parsing, reading

MAX_DEPTH = 3  # a container may hold itself


@dataclass(frozen=True)
class OneOf:
    claims: tuple


@dataclass(frozen=True)
class Elements:
    count: int | None
    claims: tuple  # one for each element, or none


@dataclass(frozen=True)
class Mode:
    training: object


@dataclass
class Claims:
    """A place is the line and the column, counted in bytes as `ast` does, at which a node ends."""

    values: dict = field(default_factory=lambda: defaultdict(list))  # of the name at each place
    reached: set = field(default_factory=set)  # the lines of all that was evaluated
    faults: dict = field(default_factory=dict)  # the kind of the certain fault on a line


def claims_about(path, text):
    claims = Claims()
    module = parsing.parse(reading.from_bytes(path, text.encode()))
    source = module.source

    def observe(node, value):
        if node.source is not source:
            return
        claims.reached.add(node.line)
        if isinstance(node, ir.Name):
            line = source.position(node.end)[0]
            column = len(source.text[source.line_starts[line - 1] : node.end].encode())
            claims.values[line, column].append(claim_of(value))

    for event in trace_of(module, Project(), observer=observe, trusted=()).events:
        is_certain = not event.speculative and not event.guard and event.region.entry.node is module
        if event.fault and is_certain and event.node.source is source:
            claims.faults[event.node.line] = event.fault.kind
    return claims


def claim_of(value, depth=0):
    """What is claimed of a value now: the heap changes later. `None` allows anything."""
    value = current(value)
    if depth > MAX_DEPTH:
        return None
    match value:
        case Tensor() | Const():
            return value
        case Choice():
            return OneOf(tuple(claim_of(each, depth + 1) for _, each in value.alternatives))
        case Container(kind="list"):
            return claim_of(content(value), depth)
        case Container(kind="dict" | "set"):
            return Elements(content(value).count, ())
        case Items():
            known = value.values if value.exact else ()
            return Elements(value.count, tuple(claim_of(each, depth + 1) for each in known))
        case Instance() if value.is_a(MODULE) and TRAINING in value.slots:
            return Mode(claim_of(value.slots[TRAINING], depth + 1))
    return None


def contradiction(claim, real):
    """How a real value differs from a claim, if it does."""
    match claim:
        case OneOf():
            return _contradiction_of_all(claim.claims, real)
        case Const(constant) if not _is_same_constant(constant, real):
            return f"{_shown(real)}, not {constant!r}"
        case Tensor() if not isinstance(real, torch.Tensor):
            return f"{_shown(real)}, not a tensor"
        case Tensor() if _has_strides(real):
            return next(tensor_disagreements(claim, real, {}), None)
        case Mode() if not isinstance(real, torch.nn.Module):
            return f"{_shown(real)}, not a module"
        case Mode() if hasattr(real, "training"):  # a module has none before its `__init__`
            wrong = contradiction(claim.training, real.training)
            return wrong and f"training {wrong}"
        case Elements() if claim.count is not None:
            return _contradiction_of_elements(claim, real)
    return None


def _contradiction_of_all(claims, real):
    wrong = None
    for each in claims:
        if (wrong := contradiction(each, real)) is None:
            break
    return wrong


def _contradiction_of_elements(claim, real):
    if not hasattr(type(real), "__len__") or isinstance(real, torch.Tensor):
        return f"{_shown(real)}, not {claim.count} items"
    if len(real) != claim.count:
        return f"{len(real)} items, not {claim.count}"
    for index, (each, element) in enumerate(zip(claim.claims, real, strict=False)):
        if wrong := contradiction(each, element):
            return f"at [{index}] {wrong}"
    return None


def _is_same_constant(constant, real):
    is_nan = isinstance(constant, float) and constant != constant
    return isinstance(real, type(constant)) and (real != real if is_nan else real == constant)


def _has_strides(tensor):
    is_plain = tensor.layout is torch.strided and not tensor.is_nested
    return is_plain and not torch.nn.parameter.is_lazy(tensor)


def _shown(real):
    is_plain = real is None or type(real) in (bool, int, float, str)
    return repr(real) if is_plain else f"a {type(real).__name__}"

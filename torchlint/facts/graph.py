"""The autograd graph behind a tensor: what a backward pass reaches, and where it is cut."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property

from torchlint.domain import guards
from torchlint.domain.events import UNKNOWN_CALL, Event
from torchlint.domain.join import is_joined, members
from torchlint.domain.objects import Bound, Instance
from torchlint.domain.tensors import Array, Tensor, Traced, current, data_in, is_integral, presumed
from torchlint.domain.values import Cell, Choice, Const, Items, Reason, Symbol, Value, kind_of
from torchlint.facts.provenance import origin, upstream
from torchlint.facts.trace import identity, once_for_each
from torchlint.libraries.pytorch.collation import is_whole_batch

READS_NO_VALUES = frozenset(
    """numel nelement element_size dim ndim size len zeros_like ones_like empty_like full_like
    rand_like randn_like new_zeros new_ones new_full new_empty dtype device shape""".split()
)


def carries_graph(value: Value) -> bool | None:
    """Whether a gradient can flow into a value. Never so for a number or an array."""
    if like := presumed(value):
        return False if is_integral(like.dtype) else like.requires_grad
    if isinstance(value, Array) or kind_of(value):
        return False
    if (made := origin(value)) and made.name == "tolist":
        return False
    if isinstance(value, Choice) or getattr(value, "merged", None):
        answers = {carries_graph(each) for each in members(value)}
        return answers.pop() if len(answers) == 1 else None
    return None


def follows_test_of_graph(event: Event) -> bool:
    """Whether it runs only after a test of `requires_grad` or `grad_fn`."""
    asked = (origin(each) for test in event.guard for each in guards.subjects(test))
    return any(each and each.name in ("requires_grad", "grad_fn") for each in asked)


def is_opaque(event: Event) -> bool:
    """Whether it calls code that is not seen: an unknown function, or an unknown module."""
    if event.op == UNKNOWN_CALL:
        return True
    is_described = event.layer or event.op.startswith("torchvision.transforms.")
    return event.name in ("__call__", "forward") and not is_described


def callee_of(event: Event) -> Value:
    """What an opaque event calls."""
    return event["callee"] if event.op == UNKNOWN_CALL else event.receiver


def arguments_of(event: Event) -> list[Value]:
    """What an opaque event passes, without the module that it calls."""
    values = event.passed.values() if event.passed else []
    return values if event.op == UNKNOWN_CALL else values[1:]


@dataclass
class Graph:
    """All that a gradient may flow through, on some path."""

    events: set[Event] = field(default_factory=set)
    values: list[Value] = field(default_factory=list)
    leaves: dict[Cell, Tensor] = field(default_factory=dict)  # by identity, as they were used
    unknowns: list[Value] = field(default_factory=list)  # operands that come from nowhere known
    constants: list[Value] = field(default_factory=list)  # operands that carry no graph

    @cached_property
    def hidden(self) -> set[Cell]:
        """The parameters that its opaque calls may use."""
        searched, opaque = set[Value](), filter(is_opaque, self.events)
        return {cell for each in opaque for cell in _parameters_within(each, searched)}

    def may_reach(self, parameter: Value) -> bool:
        """Whether a parameter is seen in it. One that is not may still hide behind `unknowns`."""
        if not isinstance(parameter, Tensor):
            return True
        cells = {each.identity for each in members(parameter) if isinstance(each, Tensor)}
        return any(each in self.leaves or each in self.hidden for each in cells)

    @property
    def is_fully_seen(self) -> bool:
        return not self.unknowns and not any(each.op == UNKNOWN_CALL for each in self.events)


def graph_of(*roots: Value) -> Graph:
    graph, pending, seen = Graph(), list(roots), set[int]()
    opened: set[int] = set()
    while pending:
        value = pending.pop()
        if id(value) in seen:
            continue
        seen.add(id(value))
        if carries_graph(value) is False:
            graph.constants.append(value)
            continue
        graph.values.append(value)
        if isinstance(value, Tensor) and (value.is_leaf or value.is_parameter):
            graph.leaves |= {v.identity: v for v in (*members(value), value) if type(v) is Tensor}
        elif event := origin(value):
            graph.events.add(event)
            pending += event.inputs
        elif is_joined(value):
            pending += members(value, opened)
        else:
            graph.unknowns.append(value)
    return graph


@once_for_each
def hidden_parameters(event: Event) -> set[Cell]:
    """The parameters that an opaque event may use."""
    return set(_parameters_within(event, set())) if is_opaque(event) else set()


def _parameters_within(event: Event, searched: set[Value]) -> Iterator[Cell]:
    pending, opened = [callee_of(event), *arguments_of(event)], set[int]()
    while pending:
        if type(value := pending.pop()) is Const:
            continue
        for each in members(value, opened):
            if isinstance(each, Tensor):
                yield from [each.identity] * each.is_parameter
            elif isinstance(each, Bound):
                pending.append(each.receiver)
            elif isinstance(each, Items):
                pending += each.values
            elif isinstance(each, (Instance, Symbol)) and each not in searched:
                searched.add(each)
                pending += each.slots.values()
                made = origin(each)
                if made and made.op == UNKNOWN_CALL:  # a wrapper that is not modelled
                    pending += (v for v in arguments_of(made) if _may_be_module(v))


def _may_be_module(value: Value) -> bool:
    return isinstance(value, Instance) or kind_of(value) == "module"


def outputs_of(backward: Event) -> tuple[Traced, ...]:
    """The tensors that a `backward` or an `autograd.grad` starts from."""
    return data_in([backward.receiver])


@once_for_each
def graph_behind(backward: Event) -> Graph:
    """The graph that a `backward` or an `autograd.grad` may run through."""
    return graph_of(*outputs_of(backward))


def sources(values: Iterable[Value]) -> list[Value]:
    """The values and all that they are computed from, whether or not a gradient gets there."""
    whole = Choice(tuple(({}, each) for each in values))
    return [each for each in upstream(whole, lambda v: not is_parameter(v)) if each is not whole]


def is_parameter(value: Value) -> bool:
    return isinstance(value, Tensor) and value.is_parameter


def cuts_behind(value: Value, was_trainable: Callable[[Event], bool]) -> list[Event]:
    """The operations that dropped a graph on the way to a value, latest first."""
    found = set[Event]()

    def is_uncut(each: Value) -> bool:
        event = origin(each)
        starts_anew = carries_graph(each) is False or (isinstance(each, Tensor) and each.is_leaf)
        if event is None or is_parameter(each):
            return not is_parameter(each)
        if event.name in READS_NO_VALUES:
            return False
        if starts_anew and was_trainable(event):
            found.add(event)
            return False
        return starts_anew or not (is_opaque(event) or event.op.startswith("?."))

    for _ in upstream(value, is_uncut):
        pass
    return sorted(found, key=lambda each: -each.index)


def is_model_call(event: Event) -> bool:
    """Whether it runs a module whose inside is not seen, and which is not known to be frozen."""
    is_frozen = any(is_parameter(v) and carries_graph(v) is False for v in event.inputs)
    return is_opaque(event) and event.op != UNKNOWN_CALL and not is_frozen


def is_untyped_part(value: Value) -> bool:
    """A part of something unknown, such as a batch or a model's output, that no use has typed.

    It may as well be a number or a list of texts.
    """
    if not isinstance(value, Symbol) or current(value) is not value:
        return False
    if value.reason is Reason.ELEMENT and presumed(value):
        return not is_whole_batch(value)
    taken = origin(value)
    if taken is None or taken.name not in ("__iter__", "__getitem__", "getitem"):
        return False
    made = origin(whole := identity(taken.receiver))
    is_output = made is not None and is_opaque(made)
    return type(current(whole)) is Symbol and (
        is_output or is_whole_batch(whole) or taken.name == "__iter__"
    )


def likely_carries_graph(value: Value) -> bool:
    """It does, or it is computed by known operations from a parameter or a model's output."""

    def is_transparent(each: Value) -> bool:
        event = origin(each)
        is_seen = not (event and is_opaque(event)) and not is_untyped_part(each)
        return carries_graph(each) is None and is_seen

    for each in upstream(value, is_transparent):
        event = origin(each)
        if carries_graph(each) or (carries_graph(each) is None and is_parameter(each)):
            return True
        is_whole = event is not None and event.result is identity(each)
        if event and event.grad_enabled and is_model_call(event) and is_whole:
            return True
    return False


def cells_of(values: Iterable[Value]) -> set[Cell]:
    return {t.identity for each in values for t in members(each) if isinstance(t, Tensor)}


def is_computed(value: Value) -> bool:
    """A leaf that requires grad starts a graph of its own, whatever it was made from."""
    starts_graph = isinstance(value, Tensor) and value.is_leaf and value.requires_grad
    return not starts_graph and not is_parameter(value)

"""What the interpreter records: events, nested in regions."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from functools import cache
from typing import Any

from torchlint.domain.assumptions import DOUBTED
from torchlint.domain.objects import Arguments, Function, Instance, Scope
from torchlint.domain.tensors import Tensor, Traced
from torchlint.domain.values import NONE, Guard, Value
from torchlint.syntax import ir

# Operations of the language. The others bear a library's dotted name, or "?." and the name of a
# method whose receiver is unknown.
ASSIGN = "<assign>"  # `owner` (a scope or an object), `name`, `value`, `previous`
UNKNOWN_CALL = "<unknown call>"  # `callee`; also a project function past the budget
UNUSED = "<unused>"  # `value`, of an attribute that is a whole statement
TEST = "<test>"  # `value`, whose truth picks a branch

UNSET_ATTRIBUTE = "<unset attribute>"  # `owner` and `name`, for the names that a library watches

UNFIT_CALL = "<unfit call>"  # `callee`, a function of the project
# Its fault. Facts: the name of the `callee`, a `parameter`, and if it `is_missing`. With too many
# positional arguments, there is no `parameter`.
BAD_ARGUMENTS = "bad arguments"
NOT_CALLABLE = "not callable"  # a fault of UNKNOWN_CALL


@dataclass(slots=True, eq=False, repr=False)
class Loop:
    node: ir.For | ir.While | ir.Clause
    iterable: Value | None
    unrolled: bool  # one pass for each element, and not a first and a steady one
    passes: list[Region] = field(default_factory=list)


@dataclass(slots=True, eq=False, repr=False)
class Region:
    """An entry point, a call of a project function, or one pass of a loop.

    It holds the events from `start` up to `stop`. `node` is the call, the loop, or what is
    entered: a module, a function or a class.
    """

    node: ir.Node
    parent: Region | None
    guard: Guard
    start: int
    stop: int = -1
    function: Function | None = None
    parameters: dict[str, Value] = field(default_factory=dict)
    loop: Loop | None = None
    scope: Scope | None = None  # the variables of a call

    def outward(self) -> Iterator[Region]:
        """This region and those around it."""
        region: Region | None = self
        while region:
            yield region
            region = region.parent

    @property
    def entry(self) -> Region:
        return self if self.parent is None else self.parent.entry

    @property
    def receiver(self) -> Value | None:
        """`self`, in a call of a method."""
        if self.function and self.function.owner:
            return next(iter(self.parameters.values()), None)
        return None

    def holds(self, event: Event) -> bool:
        return self.start <= event.index < self.stop


@dataclass(slots=True, eq=False, repr=False)
class Turn:
    """An `if`, a `while` or a jump, at the event numbered `start`. An `if` lasts up to `stop`."""

    node: ir.If | ir.While | ir.Jump | ir.Return
    test: Value
    region: Region
    guard: Guard
    start: int
    stop: int
    ends: tuple[bool, ...] = ()  # the outcomes whose branch does not reach the next statement


@dataclass(slots=True)
class Fault:
    """Why an operation must raise. `parameter` names the argument at fault."""

    kind: str
    parameter: str | None
    facts: dict[str, Any]


@cache
def _last_part(dotted: str) -> str:
    return dotted.rpartition(".")[2]


@dataclass(slots=True, eq=False, repr=False)
class Event:
    op: str  # canonical: `x.sum()` and `torch.sum(x)` are both "torch.sum"
    node: ir.Node
    region: Region
    index: int
    guard: Guard
    # Snapshots by parameter name, with defaults filled in. A method's receiver comes first.
    args: dict[str, Value]
    stop: int  # the events that happened inside this one end here
    grad_enabled: bool | None
    # The arguments that were passed, each with the expression it was written as, if any.
    given: dict[str, ir.Node | None] = field(default_factory=dict)
    passed: Arguments | None = None  # as the caller gave them, before binding
    result: Value = NONE
    inputs: tuple[Traced, ...] = ()  # the data that the result is made from
    fault: Fault | None = None
    assumes: int = 0  # what it rests on, as a mask of the run's `Premises`
    speculative: bool = False  # one of those is not trusted: evidence, but never a finding
    reached: Collection[Value] = ()  # all that the unseen code of this call can get hold of
    dropped: bool = False  # it is a whole statement, so nobody gets the result
    layer: Instance | None = None  # the torch module whose `forward` this is
    mutates: Tensor | None = None  # as it was before
    saves: tuple[Tensor, ...] = ()  # what autograd keeps for the backward pass

    def assume(self, mask: int) -> None:
        self.assumes |= mask
        self.speculative |= bool(mask & DOUBTED)

    @property
    def name(self) -> str:
        return _last_part(self.op)

    @property
    def receiver(self) -> Value:
        """The first argument: a method's receiver, a constructor's instance, an input."""
        for first in self.args.values():
            return first
        return NONE

    def __getitem__(self, parameter: str) -> Value:
        return self.args[parameter]

    def __repr__(self) -> str:
        return f"<{self.op} at line {self.node.line}>"

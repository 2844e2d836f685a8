"""What a rule yields."""

from dataclasses import dataclass

from torchlint.domain.events import Event
from torchlint.fixes.edit import Fix
from torchlint.rules.symptom import Symptom
from torchlint.syntax import ir


@dataclass(frozen=True)
class Step:
    """One place in the story of a finding. It may lie in an imported file."""

    node: ir.Node
    message: str


@dataclass(frozen=True)
class Finding:
    """`message` states the fact in the user's names and numbers: lower case, no full stop.

    Give the `event` wherever there is one: when it happened in imported code, the finding moves
    to the call that led there. `node` is the span to mark.
    """

    node: ir.Node
    message: str
    event: Event | None = None
    steps: tuple[Step, ...] = ()
    fix: Fix | None = None
    remedy: str | None = None  # for a case that the rule's own remedy does not fit
    symptom: Symptom | None = None  # likewise
    turns_on: tuple[str, ...] = ()  # facts, besides those that the symptom names
    grounds: tuple[Event, ...] = ()  # other events, whose assumptions it shares
    assumptions: tuple[tuple[str, str], ...] = ()  # the name and the words of each that it rests on
    # The engine fills these in, where it moves a finding from an imported file to a call.
    inner: "Finding | None" = None
    calls: tuple[ir.Node, ...] = ()

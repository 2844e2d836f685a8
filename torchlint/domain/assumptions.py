"""What the model takes for granted without knowing it, and how far each of those is trusted."""

from collections.abc import Collection
from enum import Enum
from typing import NamedTuple

from torchlint.syntax import ir

_ANY_FACT = "type shape dtype device graph value ranks"


class Assumption(Enum):
    """Each has its name in reports, the facts that it can sway, and its wording."""

    GPU_MACHINE = "gpu-machine", "device", "the program runs on a GPU"
    SEVERAL_RANKS = "several-ranks", "ranks", "the job has several ranks"
    CHOSEN_DEVICE = "chosen-device", "device", "{} names a GPU"
    OPTION_DEFAULT = "option-default", "shape", "{} keeps its default"
    OPTION_GIVEN = "option-given", _ANY_FACT, "{} is not left at its default"
    SETTINGS_FILE = "settings-file", "shape dtype", "{} is not overridden"
    STATED_SHAPE = "stated-shape", "shape dtype", "{} is as its annotation states"
    BATCH_ABOVE_ONE = "batch-above-one", "shape", "a batch has more than one sample"
    ROLE_BY_USE = "role-by-use", _ANY_FACT, "{} is the torch object that its use suggests"
    LOOP_RUNS = "loop-runs", _ANY_FACT, "the loop over {} runs"
    STATE_KEPT = "state-kept", "shape dtype device graph", "{} does not change what it is given"
    INVENTED_CALLER = "invented-caller", _ANY_FACT, "{}, which nothing here calls, is used as usual"
    UNREAD_BRANCH = "unread-branch", _ANY_FACT, "a test that cannot be read lets these values in"
    PAIRED_CHOICES = "paired-choices", _ANY_FACT, "two things that are chosen apart do meet"
    SHARED_METHOD = "shared-method", _ANY_FACT, "an object with a tensor's method is a tensor"
    EXCEPTION_RAISED = "exception-raised", _ANY_FACT, "an exception is raised before this"
    FAULT_UNCAUGHT = "fault-uncaught", _ANY_FACT, "the handler around this does not expect it"
    CONSUMED_AT_ONCE = "consumed-at-once", _ANY_FACT, "unseen code runs a generator right away"
    OFF_THE_GPU_PATH = "off-the-gpu-path", _ANY_FACT, "a CPU run has the state of a GPU run"
    ODD_COMBINATION = "odd-combination", _ANY_FACT, "settings are mixed in an unusual way"
    PAST_A_FAILURE = "past-a-failure", _ANY_FACT, "a run goes on after an error"

    __hash__ = object.__hash__  # an enum's own is written in Python

    def __init__(self, label: str, facts: str, wording: str) -> None:
        self.label, self.facts, self.wording = label, frozenset(facts.split()), wording


# A finding that rests on any other is not reported. docs/figures.md has the labelled samples.
TRUSTED = frozenset(
    {
        Assumption.GPU_MACHINE,
        Assumption.SEVERAL_RANKS,
        Assumption.CHOSEN_DEVICE,
        Assumption.OPTION_DEFAULT,
        Assumption.OPTION_GIVEN,
        Assumption.SETTINGS_FILE,
        Assumption.STATED_SHAPE,
        Assumption.BATCH_ABOVE_ONE,
        Assumption.ROLE_BY_USE,
        Assumption.LOOP_RUNS,
        Assumption.STATE_KEPT,
        Assumption.INVENTED_CALLER,
    }
)
# No fix that rests on one of these is safe.
GUESSES = frozenset({Assumption.ROLE_BY_USE, Assumption.INVENTED_CALLER})
# Each stands in for code that was not seen. An error that needs three of them is mostly wrong.
STAND_INS = GUESSES | {Assumption.CHOSEN_DEVICE, Assumption.STATE_KEPT, Assumption.LOOP_RUNS}
MOST_STAND_INS = 2
# These say how a run would get somewhere with such values, so no result inherits them.
_OF_ONE_EVENT = frozenset(
    {
        Assumption.UNREAD_BRANCH,
        Assumption.PAIRED_CHOICES,
        Assumption.SHARED_METHOD,
        Assumption.EXCEPTION_RAISED,
        Assumption.FAULT_UNCAUGHT,
        Assumption.CONSUMED_AT_ONCE,
        Assumption.OFF_THE_GPU_PATH,
        Assumption.PAST_A_FAILURE,
    }
)

DOUBTED = 1  # the bit of every mask that holds an assumption which is not trusted
_LONGEST_SUBJECT = 40


class Premise(NamedTuple):
    """One use of an assumption. `subject` is the user's code that it is about."""

    assumption: Assumption
    subject: str = ""

    def __str__(self) -> str:
        words = " ".join(self.subject.split())
        shown = words if len(words) <= _LONGEST_SUBJECT else f"{words[:_LONGEST_SUBJECT]}..."
        return self.assumption.wording.format(f"`{shown}`")


class Premises:
    """The premises of one run. Each has a bit, so that values and events carry a cheap mask."""

    def __init__(self, trusted: Collection[Assumption] = TRUSTED) -> None:
        self.trusted = trusted
        self._masks: dict[Premise, int] = {}
        self.settings: dict[Premise, tuple[object, ir.Node]] = {}  # the value, and its place
        self._inherited = 0
        self._kinds = dict.fromkeys(Assumption, 0)

    def mask(self, assumption: Assumption, subject: str = "") -> int:
        premise = Premise(assumption, subject)
        if premise not in self._masks:
            bit = 2 << len(self._masks)
            self._kinds[assumption] |= bit
            self._inherited |= 0 if assumption in _OF_ONE_EVENT else bit
            self._masks[premise] = bit if assumption in self.trusted else bit | DOUBTED
        return self._masks[premise]

    def of_values(self, mask: int) -> int:
        """The part of an event's mask that its results inherit: not how it came to be reached."""
        return mask & self._inherited

    def holds(self, mask: int, assumption: Assumption) -> bool:
        return bool(mask & self._kinds[assumption])

    def listed(self, mask: int) -> list[Premise]:
        return [each for each, own in self._masks.items() if own & mask & ~DOUBTED]

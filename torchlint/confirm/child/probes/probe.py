"""What every probe can hear, and how it says what it saw."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar

import torch

from ..calls import Call
from ..plan import STEP, Sought
from ..sites import Site

PROBES: dict[str, type["Probe"]] = {}


def summary(error: BaseException, length: int = 200) -> str:
    message = re.sub(r"\x1b\[[\d;]*m", "", str(error))
    text = " ".join(f"{type(error).__name__}: {message}".split()).rstrip(":")
    return text if len(text) <= length else text[: length - 3] + "..."


def names_a_stand_in(error: BaseException) -> bool:
    return bool(re.search(r"\b(Unknown|UnknownShape|StandIn\w*|stand-in)\b", summary(error, 5000)))


@dataclass
class Failure:
    error: BaseException
    places: list[tuple[str, int]]  # the user's files and lines on the stack, outermost first

    def is_at(self, sites: list[Site], *, or_below: bool = False) -> bool:
        return any(
            file == site.place["file"] and line in site.lines
            for file, line in (self.places if or_below else self.places[-1:])
            for site in sites
        )

    @property
    def where(self) -> str:
        file, line = self.places[-1]
        return f"{file.rpartition('/')[2]}:{line}"

    def __str__(self) -> str:
        return summary(self.error)


class Probe:
    """A subclass named `GradientsCarried` is the probe "gradients_carried"."""

    about: ClassVar[tuple[str, ...]] = ()  # as in `Symptom.about`
    undone_by: ClassVar[str] = ""  # matches the calls that would have prevented the symptom
    trusts_operands: ClassVar[bool] = False  # a stand-in given to the line cannot mislead it
    watches_tests: ClassVar[bool] = False  # for a step, it hears the `if` that guards it
    is_immediate: ClassVar[bool] = False  # its symptom shows while a site runs, or never

    def __init_subclass__(cls) -> None:
        PROBES[re.sub(r"(?<=.)(?=[A-Z])", "_", cls.__name__).lower()] = cls

    def __init__(self, sought: Sought, message: str, sites: list[Site]) -> None:
        self.sought, self.options = sought, sought["options"]
        self.message, self.sites = message, sites
        self.sighting: str | None = None
        self.all_clear = ""
        self.clean_runs = 0
        self.experiment: Callable[[], None] | None = None  # to run next, with the probes on
        self.prepare()

    def prepare(self) -> None:
        """Set up the probe's own state."""

    def present(self, evidence: str) -> None:
        self.sighting = self.sighting or evidence

    def absent(self, evidence: str) -> None:
        self.all_clear = evidence
        self.clean_runs += 1

    def judge(self, is_present: object, evidence: str, otherwise: str) -> None:
        if is_present:
            self.present(evidence)
        else:
            self.absent(otherwise)

    @property
    def flagged(self) -> Site:
        return self.sites[0]

    @property
    def own_sites(self) -> list[Site]:
        """The flagged code, and the operation that the finding is about."""
        return [site for site in self.sites if site.place["role"] != STEP]

    @property
    def is_running(self) -> bool:
        return any(site.depth for site in self.own_sites)

    @property
    def is_involved(self) -> bool:
        """Whether any place of the finding is running, be it one of its steps."""
        return any(site.depth for site in self.sites)

    @property
    def has_run(self) -> bool:
        return any(site.runs or site.depth for site in self.own_sites)

    def entered(self, site: Site) -> None: ...
    def given(self, site: Site, key: int | str) -> None: ...
    def left(self, site: Site) -> None: ...
    def before(self, call: Call) -> None: ...
    def after(self, call: Call) -> None: ...
    def module_called(self, module: torch.nn.Module, inputs: tuple[Any, ...]) -> None: ...
    def module_returned(self, module: torch.nn.Module, inputs: Any, output: Any) -> None: ...
    def optimizer_made(self, optimizer: torch.optim.Optimizer) -> None: ...
    def before_step(self, optimizer: torch.optim.Optimizer) -> None: ...
    def after_step(self, optimizer: torch.optim.Optimizer) -> None: ...
    def warned(self, text: str) -> None: ...
    def failed(self, failure: Failure) -> None: ...
    def hung(self, places: str) -> None: ...

    def experimented(self) -> None: ...
    def finished(self) -> None: ...

"""From what the probes of one finding observe to its verdict."""

from collections.abc import Callable, Mapping
from typing import Any

import torch

from .calls import leaves
from .gpu import on_gpu
from .ledger import LEDGER
from .plan import CONFIRMED, INCONCLUSIVE, REFUTED, STEP, Question
from .probes.probe import Failure, Probe
from .sites import Site
from .standins import Unknown, name_if_made_up


class Inquiry:
    def __init__(
        self,
        question: Question,
        probes: Mapping[str, type[Probe]],
        answer: Callable[["Inquiry", str, str, bool], None],
        used_a_gpu: Callable[[], bool],
    ) -> None:
        self.question, self._answer, self._used_a_gpu = question, answer, used_a_gpu
        self.sites: list[Site] = []
        self.way: list[Site] = []
        self.probes = [
            probes[each["probe"]](each, question["message"], self.sites)
            for each in question["symptoms"]
        ]
        self.is_open = True
        self.obstacle: str | None = None  # what first kept the run from proving anything
        self._told: str | None = None  # the verdict so far, for a process that may be stopped

    @property
    def has_run(self) -> bool:
        return self.probes[0].has_run or self.obstacle is not None

    @property
    def ran_clean(self) -> bool:
        """Each probe had a chance to see its symptom, and saw that it was absent."""
        return not self.obstacle and all(probe.clean_runs for probe in self.probes)

    @property
    def detour(self) -> str | None:
        """How the run has so far kept off the path that the finding describes."""
        for site in (*self.way, *self.sites):
            if not (site.runs or site.depth) and (site in self.way or site.place["role"] == STEP):
                return f"{site.place['file'].rpartition('/')[2]}:{site.lines[0]} did not run"
        if any("device" in probe.sought["about"] for probe in self.probes):
            owner = self.sites[0].owner
            weights = list(owner.parameters()) if owner else []
            if not self._used_a_gpu() or (weights and not any(map(on_gpu, weights))):
                return "the program did not put that code on a GPU"
        return None

    def tell(self, event: str, *arguments: Any) -> None:
        if not self.is_open:
            return
        for probe in self.probes:
            try:
                getattr(probe, event)(*arguments)
            except Exception as error:
                self._hinder(f"the probe could not read the values: {error}")
            if probe.sighting:
                self._weigh(probe, probe.sighting)
        if event == "failed":
            self.note_failure(arguments[0], "the line failed in another way:")
        if self._told is None and self.ran_clean and not self._doubt_of_absence():
            self._settle(REFUTED, self._all_clear, final=self._is_over())

    def _weigh(self, probe: Probe, sighting: str) -> None:
        probe.clean_runs = 0
        if doubt := self._doubt(probe):
            self.obstacle = f"{sighting}, but a stand-in may be the cause: {doubt}"
            self._settle(INCONCLUSIVE, self.obstacle)
        else:
            self._settle(CONFIRMED, sighting)

    def _doubt(self, probe: Probe) -> str | None:
        about = [*probe.about, *probe.sought["about"]]
        for site in self.sites:
            if site.place["role"] == STEP:
                continue
            callee = site.operands.get("callee")
            if isinstance(callee, Unknown) and not callee._name.endswith(".backward"):
                return f"`{callee._name}` is a stand-in"
            if probe.trusts_operands or about == ["device"]:  # data is read onto the CPU anyway
                continue
            suspects = site.operands if about else site.operands.get("receiver")
            for each in leaves(suspects):
                if (name := name_if_made_up(each)) and (about or torch.is_tensor(each)):
                    return f"`{name}` is a stand-in"
        undone_by = r"\.(to|cuda|cpu)\(" if "device" in about else probe.undone_by
        return LEDGER.doubt(about, undone_by)

    def note_failure(self, failure: Failure, words: str) -> None:
        if failure.is_at(self.probes[0].own_sites):
            self._hinder(f"{words} {failure}")

    def _hinder(self, obstacle: str) -> None:
        if not self.obstacle:
            self.obstacle = obstacle
            self._settle(INCONCLUSIVE, obstacle, final=False)

    @property
    def _all_clear(self) -> str:
        return "; ".join(dict.fromkeys(probe.all_clear for probe in self.probes))

    def _doubt_of_absence(self) -> str | None:
        """Why a symptom that did not show here may still show in the real program."""
        given = (each for site in self.probes[0].own_sites for each in leaves(site.operands))
        made_up = (f"`{each._name}` is a stand-in" for each in given if isinstance(each, Unknown))
        is_job = any("ranks" in probe.sought["about"] for probe in self.probes)
        other = "with other data, or more ranks, it may go another way" if is_job else None
        return next(made_up, None) or LEDGER.gap or self.detour or other

    def _is_over(self) -> bool:
        """Whether nothing that the program goes on to do can bring the symptom."""
        return all(probe.is_immediate for probe in self.probes) and all(
            site.runs_once and site.runs and site.evaluate("__name__") == "__main__"
            for site in self.probes[0].own_sites
        )

    def conclude(self, reason: str | None) -> None:
        """`reason` says why the program did not come to its end."""
        if reason is None:
            self.tell("finished")
        if self.obstacle:
            self._settle(INCONCLUSIVE, self.obstacle)
        elif not self.ran_clean:
            what = "ran, but gave the probe nothing to judge" if self.has_run else "was not reached"
            self._settle(INCONCLUSIVE, f"the line {what}" + (f": {reason}" if reason else ""))
        elif doubt := self._doubt_of_absence() or (reason and f"the run broke off: {reason}"):
            self._settle(INCONCLUSIVE, f"{self._all_clear}, but that proves nothing: {doubt}")
        else:
            self._settle(REFUTED, self._all_clear)

    def _settle(self, verdict: str, evidence: str, final: bool = True) -> None:
        if self.is_open:
            self.is_open, self._told = not final, verdict
            self._answer(self, verdict, evidence, final)

"""What a rule expects to be seen when the flagged code runs. `--confirm` looks for it."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Symptom:
    """`probe` names the observer in `torchlint.confirm.child.probes`, which gets `options`.

    `about` lists the facts that the symptom turns on: "type", "shape", "dtype", "device", "graph"
    or "value". Where a stand-in had to guess one of them, the run proves nothing. "ranks" asks for
    a job of two processes.
    """

    probe: str
    options: tuple[str, ...] = ()
    about: tuple[str, ...] = ()
    otherwise: "Symptom | None" = None

    def __or__(self, other: "Symptom") -> "Symptom":
        """Either of two symptoms."""
        rest = self.otherwise | other if self.otherwise else other
        return Symptom(self.probe, self.options, self.about, rest)

    @property
    def alternatives(self) -> list["Symptom"]:
        return [self, *(self.otherwise.alternatives if self.otherwise else ())]


def raises(pattern: str, *about: str) -> Symptom:
    """The flagged line raises an exception whose `Type: message` matches `pattern`."""
    return Symptom("raises", (pattern,), about)


def raises_later(pattern: str, *about: str) -> Symptom:
    """As `raises`, but anywhere, once the flagged line has run. Keep `pattern` narrow."""
    return Symptom("raises_later", (pattern,), about)


def may_raise(pattern: str, *about: str) -> Symptom:
    """As `raises`, but only with some values or versions, so that a clean run refutes nothing."""
    return Symptom("may_raise", (pattern,), about)


def warns(pattern: str) -> Symptom:
    """The flagged line gives a warning whose `Category: message` matches `pattern`."""
    return Symptom("warns", (pattern,))


def shows(probe: str, *about: str) -> Symptom:
    """A silent bug, which the probe of this name observes. The probe knows what it turns on.

    Add "device" where the bug shows only with a GPU.
    """
    return Symptom(probe, (), about)


ANY_EXCEPTION = raises("", "type", "shape", "dtype", "graph", "value")
UNOBSERVABLE = Symptom("")  # for an error that no run under probes can show
_MIXED_DEVICES = "same device|should be the same|either on cpu|device_ids and output_device"
DEVICE_ERROR = raises(_MIXED_DEVICES, "device")
LATER_DEVICE_ERROR = raises_later(_MIXED_DEVICES, "device")
_TORCH_SAYS = "(?i)(?<!Attribute)Error: .*"
SIZE_ERROR = raises(
    rf"{_TORCH_SAYS}(size|shape|dim|channel|element|batch|features|out of (bounds|range)|\dD )",
    "shape",
)
DTYPE_ERROR = raises(f"{_TORCH_SAYS}(type|float|long|double|bool|integer|implemented for)", "dtype")
LATER_GRAPH_ERROR = raises_later("does not require grad", "graph")

import re
from collections.abc import Iterator

from torchlint.domain import guards
from torchlint.domain.events import Event
from torchlint.domain.tensors import Array, data_in
from torchlint.domain.values import NONE, Api, Guard, Passed, Symbol, Value
from torchlint.facts.callers import is_same_for_all
from torchlint.facts.provenance import origin
from torchlint.facts.trace import Trace
from torchlint.fixes import build
from torchlint.fixes.edit import Fix
from torchlint.libraries.pytorch.arrays.layout import FLIPS, index_parts, steps_backward
from torchlint.libraries.pytorch.collation import SAMPLE
from torchlint.libraries.pytorch.data import COLLATE
from torchlint.libraries.pytorch.vision.transforms import TO_TENSOR
from torchlint.libraries.stdlib.containers import is_slice
from torchlint.rules.finding import Finding, Step
from torchlint.rules.quoting import where
from torchlint.rules.rule import Severity, rule
from torchlint.rules.symptom import raises
from torchlint.syntax import ir

_VIEWS = frozenset({"transpose", "T", "swapaxes", "moveaxis", "expand_dims", "squeeze", "asarray"})
_CONVERSIONS = ("torch.from_numpy", "torch.tensor", "torch.as_tensor", "torch.Tensor", *TO_TENSOR)
_GIVES_ARRAY = re.compile(r"(numpy|scipy)\.(?!.*tolist)")
_MAX_STEPS = 200


@rule(
    "TL605",
    "negative-strides",
    Severity.ERROR,
    on=(*_CONVERSIONS, COLLATE),
    remedy="copy the array first, with `.copy()`",
    symptom=raises("stride.* negative"),
)
def negative_strides(event: Event, trace: Trace) -> Iterator[Finding]:
    """A reversed NumPy array is turned into a tensor.

    `a[::-1]`, `np.flip` and `np.rot90` give views that step backward through memory, which a
    tensor cannot do. `torch.from_numpy`, `torch.tensor`, `ToTensor` and a loader all refuse them.

    ## Bad
    ```python
    import numpy as np
    import torch

    mirrored = torch.from_numpy(np.ones((4, 4))[:, ::-1])
    ```

    ## Good
    ```python
    import numpy as np
    import torch

    mirrored = torch.from_numpy(np.ones((4, 4))[:, ::-1].copy())
    ```
    """
    passed = event.passed.positional if event.passed else []
    if event.op == COLLATE:
        arrays = [Passed(each) for each in data_in([event.args.get(SAMPLE, NONE)])]
    else:
        arrays = list(passed[-1:] if event.op in TO_TENSOR else passed[:1])
    for value, node in arrays:
        if reversal := _reversal(value, event):
            yield Finding(
                node or event.node,
                f"the array was reversed at {where(reversal.node)}, "
                "and a tensor cannot have negative strides",
                event,
                (Step(reversal.node, "this view steps backward through memory"),),
                _copy(trace, event, reversal, node)
                if node is None or _is_surely_array(value)
                else None,
            )


def _copy(trace: Trace, event: Event, reversal: Event, node: ir.Node | None) -> Fix | None:
    """For another caller it may be no array, or one whose memory the tensor is meant to share."""
    copied, source = node or reversal.node, next(iter(reversal.given.values()), None)
    is_proven = all(is_same_for_all(trace, event, each) for each in (copied, source))
    return build.make_fix("copy it", build.append(copied, ".copy()"), safe=is_proven)


def _is_array(value: Value) -> bool:
    made = origin(value)
    callee = made and made.args.get("callee", Api(made.op))
    is_numeric = isinstance(callee, Api) and bool(_GIVES_ARRAY.match(callee.name))
    return isinstance(value, Array) or is_numeric


def _is_surely_array(value: Value) -> bool:
    return isinstance(value, Array) or (isinstance(value, Symbol) and not value.merged)


def _reverses(event: Event, needs_array: bool) -> bool | None:
    """True where it reverses an array, False where it keeps the strides, else None."""
    if event.op in FLIPS or event.op == "numpy.rot90":
        return True
    if event.name in ("getitem", "__getitem__") and "index" in event.args:
        parts = index_parts(event["index"])
        if not all(is_slice(each) or getattr(each, "value", 0) in (None, ...) for each in parts):
            return None
        is_array = needs_array or len(parts) > 1 or _is_array(event.receiver)  # and not a list
        return (is_array or None) if any(map(steps_backward, parts)) else False
    return False if event.name in _VIEWS and "dtype" not in event.given else None


def _reversal(value: Value, use: Event) -> Event | None:
    """The one reversal that some path leads through, with only views after it."""
    pending: list[tuple[Value, Guard, Event | None]] = [(value, use.guard, None)]
    for _ in range(_MAX_STEPS):
        if not pending:
            break
        each, path, found = pending.pop()
        alternatives, made = getattr(each, "merged", ()), getattr(each, "origin", None)
        effect = _reverses(made, use.op == "torch.from_numpy") if made else None
        if alternatives:
            possible = (one for one in alternatives if guards.compatible(one[0], path))
            pending += ((member, {**path, **held}, found) for held, member in possible)
        elif effect is None or made is None:
            if found:
                return found
        elif not (effect and found and _undoes(made, found)):
            pending.append((made.receiver, path, found or (made if effect else None)))
    return None


def _undoes(first: Event, second: Event) -> bool:
    """Two reversals may cancel, unless one can happen without the other."""
    return guards.implies(second.guard, first.guard)

from collections.abc import Iterator

from torchlint.domain.events import Event
from torchlint.domain.shapes import BATCH, Dim
from torchlint.domain.values import FALSE, NONE, TRUE, Const, Items, Symbol, Value
from torchlint.facts.elements import is_batch_of_one
from torchlint.facts.layers import construction, shape_given, title
from torchlint.facts.provenance import origin
from torchlint.facts.trace import Trace, identity
from torchlint.fixes import build
from torchlint.fixes.edit import Fix
from torchlint.libraries.pytorch.nn.attention import ATTENDING
from torchlint.libraries.pytorch.nn.recurrent import RECURRENT
from torchlint.libraries.pytorch.versions.table import lookup
from torchlint.libraries.stdlib.containers import is_slice
from torchlint.rules.finding import Finding, Step
from torchlint.rules.rule import Severity, file_rule
from torchlint.rules.shapes.layer_story import built
from torchlint.rules.symptom import shows
from torchlint.syntax import ir

_LAST, _FIRST, _SECOND = Const(-1), Const(0), Const(1)
_KEEPS_LAYOUT = ("dropout", "relu", "tanh", "layer_norm", "contiguous", "linear")


@file_rule(
    "TL567",
    "batch-first-confusion",
    Severity.WARNING,
    remedy="set `batch_first` to match the data, or transpose the first two dimensions",
    symptom=shows("samples_mixed"),
)
def batch_first_confusion(trace: Trace) -> Iterator[Finding]:
    """A recurrent or attention layer takes the batch for the sequence.

    These layers read (sequence, batch, features) unless they are built with `batch_first=True`.
    With the other layout nothing raises, but information flows between the samples of a batch, and
    not along time. It is reported when a loader's batch dimension arrives in the wrong place, or
    when the output is used as if it had the other layout, as in `output[:, -1]`.

    ## Bad
    ```python
    from torch import nn


    class Forecaster(nn.Module):
        def __init__(self):
            super().__init__()
            self.lstm = nn.LSTM(4, 32)
            self.head = nn.Linear(32, 1)

        def forward(self, series):
            output, _ = self.lstm(series)
            return self.head(output[:, -1, :])
    ```

    ## Good
    ```python
    from torch import nn


    class Forecaster(nn.Module):
        def __init__(self):
            super().__init__()
            self.lstm = nn.LSTM(4, 32, batch_first=True)
            self.head = nn.Linear(32, 1)

        def forward(self, series):
            output, _ = self.lstm(series)
            return self.head(output[:, -1, :])
    ```
    """
    runs = {each: None for each in trace.find(*RECURRENT, *ATTENDING) if _has_layout(each)}
    if not runs:
        return
    uses = {
        run: use
        for use in trace.find("torch.Tensor.__getitem__", "torch.mean")
        if (run := _producer(use.receiver)) in runs and run and _takes_other_layout(use, run)
    }
    for run in runs:
        is_batch_first, shape = run["batch_first"] == TRUE, shape_given(run, next(iter(run.args)))
        sequence, batch = (
            (shape.size(1), shape.size(0)) if is_batch_first else (shape.size(0), shape.size(1))
        )
        if shape.rank not in (None, 3) or 1 in (sequence, batch) or _is_batch(batch):
            continue
        if is_batch_first and is_batch_of_one(run.receiver):
            continue
        layout = "(batch, sequence, features)" if is_batch_first else "(sequence, batch, features)"
        message, steps = f"{title(run, trace)} reads its input as {layout}, but ", built(run, trace)
        if _is_batch(sequence):
            message += f"gets {shape}"
        elif use := uses.get(run):
            message += f"`{use.node.text}` takes the batch dimension of its output for the sequence"
            steps += (Step(use.node, "this picks across the samples of the batch"),)
        else:
            continue
        yield Finding(run.node, message, run, steps, None if is_batch_first else _fix(run, trace))


def _has_layout(run: Event) -> bool:
    return not run.speculative and not run.fault and run["batch_first"] in (TRUE, FALSE)


def _is_batch(size: Dim | None) -> bool:
    return isinstance(size, Symbol) and size.name == BATCH


def _producer(value: Value) -> Event | None:
    """The layer whose output sequence this is. Its state has one layout, whatever the flag."""
    made = origin(value)
    while made and made.name in _KEEPS_LAYOUT:
        value = made.receiver
        made = origin(value)
    if made and isinstance(made.result, Items):
        return made if identity(made.result.values[0]) is identity(value) else None
    return made


def _takes_other_layout(use: Event, run: Event) -> bool:
    """Whether it picks the last step, or averages, along what the layer holds to be the batch."""
    is_batch_first = run["batch_first"] == TRUE
    if use.name == "mean":
        return not is_batch_first and use.args.get("dim") == _SECOND
    index = use["index"]
    parts = index.values if isinstance(index, Items) and not is_slice(index) else (index,)
    if is_batch_first:
        return run.op in RECURRENT and parts[0] == _LAST and all(map(_is_whole, parts[1:]))
    ends = (_LAST,) if run.op in RECURRENT else (_LAST, _FIRST)
    return len(parts) > 1 and _is_whole(parts[0]) and parts[1] in ends


def _is_whole(index: Value) -> bool:
    return isinstance(index, Items) and is_slice(index) and set(index.values) == {NONE}


def _fix(run: Event, trace: Trace) -> Fix | None:
    made = construction(run.layer, trace)
    if made and "batch_first" not in made.args:  # a stack has the layout of its layer
        made = construction(made.args.get("encoder_layer") or made.args.get("decoder_layer"), trace)
    if made is None or "batch_first" in made.given or not isinstance(made.node, ir.Call):
        return None
    entry, version = lookup(made.op), trace.torch_version
    if entry and version and not entry.takes("batch_first", version):
        return None
    is_here = made.node.source is trace.module.source
    edits = build.add_argument(made.node, "batch_first=True") if is_here else None
    return build.make_fix("pass `batch_first=True`", edits, safe=False)

from collections.abc import Iterator

from torchlint.domain.events import Event
from torchlint.domain.shapes import BATCH, Dim
from torchlint.domain.values import FALSE, TRUE, Symbol
from torchlint.facts.elements import is_batch_of_one
from torchlint.facts.layers import shape_given, title
from torchlint.facts.shapes.layouts import sequence_producer, takes_other_layout
from torchlint.facts.trace import Trace
from torchlint.fixes.layers import set_batch_first
from torchlint.libraries.pytorch.nn.attention import ATTENDING
from torchlint.libraries.pytorch.nn.recurrent import RECURRENT
from torchlint.rules.finding import Finding, Step
from torchlint.rules.operands import built
from torchlint.rules.rule import Severity, file_rule
from torchlint.rules.symptom import shows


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
        if (run := sequence_producer(use.receiver)) in runs and run and takes_other_layout(use, run)
    }
    for run in runs:
        is_batch_first, shape = run["batch_first"] == TRUE, shape_given(run, next(iter(run.args)))
        sequence, batch = (
            (shape.size(1), shape.size(0)) if is_batch_first else (shape.size(0), shape.size(1))
        )
        if shape.rank not in (None, 3) or 1 in (sequence, batch) or _is_batch(batch):
            continue
        if is_batch_of_one(run.receiver, 0 if is_batch_first else 1):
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
        yield Finding(
            run.node, message, run, steps, None if is_batch_first else set_batch_first(run, trace)
        )


def _has_layout(run: Event) -> bool:
    return not run.speculative and not run.fault and run["batch_first"] in (TRUE, FALSE)


def _is_batch(size: Dim | None) -> bool:
    return isinstance(size, Symbol) and size.name == BATCH

from collections.abc import Iterator

from torchlint.facts.frameworks.lightning import misdirected_monitors
from torchlint.facts.trace import Trace
from torchlint.fixes import build
from torchlint.rules.finding import Finding
from torchlint.rules.rule import Severity, file_rule
from torchlint.syntax import ir


@file_rule(
    "TL803",
    "metric-watched-in-wrong-direction",
    Severity.WARNING,
    remedy="set `mode` to the direction in which the metric gets better",
)
def misdirected_monitor(trace: Trace) -> Iterator[Finding]:
    """A metric that should rise is watched for its minimum, or the other way round.

    The default `mode` is "min", so the checkpoint with the worst accuracy is the one that is kept.
    The rule goes by the usual words for metrics, such as `acc`, `iou`, `loss` and `wer`.

    ## Bad
    ```python
    import lightning as L

    best = L.pytorch.callbacks.ModelCheckpoint(monitor="val_acc")
    ```

    ## Good
    ```python
    import lightning as L

    best = L.pytorch.callbacks.ModelCheckpoint(monitor="val_acc", mode="max")
    ```
    """
    found = list(misdirected_monitors(trace))
    modes = {event: wanted for event, _, wanted in found}
    for event, (key, watcher), wanted in found:
        call, written, text = event.node, event.given.get("mode"), f'"{wanted}"'
        if isinstance(written, ir.Literal):
            edits = build.replace(written, text)
        else:
            is_plain = isinstance(call, ir.Call) and "mode" not in event.given
            edits = (
                build.add_argument(call, f"mode={text}")
                if is_plain and isinstance(call, ir.Call)
                else None
            )
        if any(modes.get(each) != wanted for each in trace.at(call) if each.op == event.op):
            edits = None  # the same call also watches a metric that goes the other way
        sought = "lowest" if wanted == "max" else "highest"
        message = f"`{watcher.class_name}` looks for the {sought} `{key.value}`"
        fix = build.make_fix(f"watch for the {wanted}imum", edits, safe=False)
        yield Finding(call, message, event, fix=fix, remedy=f"pass `mode={text}`")

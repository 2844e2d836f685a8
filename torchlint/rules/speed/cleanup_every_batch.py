from collections.abc import Iterator

from torchlint.facts.batches import on_every_batch
from torchlint.facts.trace import Trace
from torchlint.facts.uses import calls_of
from torchlint.fixes import build
from torchlint.rules.finding import Finding
from torchlint.rules.rule import Severity, file_rule
from torchlint.rules.speed.wording import loop_step
from torchlint.rules.symptom import shows

_CLEANUPS = ("gc.collect", *(f"torch.{each}.empty_cache" for each in ("cuda", "mps", "xpu")))


@file_rule(
    "TL901",
    "cleanup-every-batch",
    Severity.ADVICE,
    remedy="remove it, or run it once after the loop",
    opt_in=True,
    symptom=shows("every_batch"),
)
def cleanup_every_batch(trace: Trace) -> Iterator[Finding]:
    """`empty_cache` or `gc.collect` runs on every batch.

    `empty_cache` frees no tensor: it waits for the GPU, and returns memory that the next batch has
    to ask for again. `gc.collect` walks every object of the process.

    ## Bad
    ```python
    import torch

    def predict(model, data):
        for batch in torch.utils.data.DataLoader(data):
            print(model(batch))
            torch.cuda.empty_cache()
    ```

    ## Good
    ```python
    import torch

    def predict(model, data):
        for batch in torch.utils.data.DataLoader(data):
            print(model(batch))
        torch.cuda.empty_cache()
    ```
    """
    for event, loop in on_every_batch(trace, calls_of(trace, *_CLEANUPS)):
        is_own = event.dropped and loop.node.contains(event.node)
        edits = build.delete_statement(trace.module, event.node) if is_own else None
        fix = build.make_fix("remove the call", edits, safe=False)
        message = f"`{event.node.text}` runs on every batch"
        yield Finding(event.node, message, event, loop_step(loop), fix)

from collections.abc import Iterator

from torchlint.domain.events import Event
from torchlint.domain.objects import Instance
from torchlint.domain.values import NONE, Api, as_text
from torchlint.facts.control import reachable_by_options
from torchlint.facts.layers import written
from torchlint.facts.trace import Trace
from torchlint.libraries.pytorch.data import LOADER, SAMPLER
from torchlint.rules.finding import Finding, Step
from torchlint.rules.rule import Severity, rule
from torchlint.rules.symptom import raises_later


@rule(
    "TL617",
    "sampler-as-batch-sampler",
    Severity.ERROR,
    on=(LOADER, "operator.setitem"),
    remedy="pass it as `sampler`, with a `batch_size`",
    symptom=raises_later("not iterable|has no len"),
)
def sampler_as_batch_sampler(event: Event, trace: Trace) -> Iterator[Finding]:
    """A sampler of single indices is given as `batch_sampler`.

    A batch sampler yields lists of indices. The loader raises "'int' object is not iterable" at its
    first batch.

    ## Bad
    ```python
    import torch
    from torch.utils.data import DataLoader, RandomSampler

    rows = torch.rand(16, 4)
    loader = DataLoader(rows, batch_sampler=RandomSampler(rows))
    print(next(iter(loader)))
    ```

    ## Good
    ```python
    import torch
    from torch.utils.data import DataLoader, RandomSampler

    rows = torch.rand(16, 4)
    loader = DataLoader(rows, sampler=RandomSampler(rows), batch_size=4)
    print(next(iter(loader)))
    ```
    """
    given = event.args.get("batch_sampler")
    if given is None:  # keywords that are gathered for a loader
        given = (
            event["value"] if as_text(event.args.get("index", NONE)) == "batch_sampler" else NONE
        )
    for sampler in reachable_by_options(given):
        if (
            isinstance(sampler, Instance)
            and isinstance(sampler.cls, Api)
            and sampler.is_a(SAMPLER)
            and sampler.class_name not in ("Sampler", "BatchSampler")
        ):
            message = (
                f"a `{sampler.class_name}` yields single indices, but it is the loader's "
                "`batch_sampler`"
            )
            yield Finding(
                written(event, "batch_sampler") or sampler.node,
                message,
                event,
                (Step(event.node, "it is handed over here"),),
            )

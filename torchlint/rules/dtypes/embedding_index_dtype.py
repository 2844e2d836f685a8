from collections.abc import Iterator

from torchlint.domain.events import Event
from torchlint.facts.layers import title, written
from torchlint.facts.trace import Trace
from torchlint.fixes.operands import cast
from torchlint.libraries.pytorch.nn.checks import INDEX_DTYPE, dtype_of
from torchlint.rules.finding import Finding
from torchlint.rules.operands import typed
from torchlint.rules.rule import Severity, rule
from torchlint.rules.symptom import raises


@rule(
    "TL581",
    "embedding-index-dtype",
    Severity.ERROR,
    on=INDEX_DTYPE,
    remedy="keep the ids as int64; for real-valued features use `Linear`",
    symptom=raises("indices", "dtype"),
)
def embedding_index_dtype(event: Event, trace: Trace) -> Iterator[Finding]:
    """An embedding is looked up with something other than int64 or int32.

    `torch.Tensor(ids)`, `torch.zeros(...)` and a blanket `.float()` on every input all turn ids
    into floats.

    ## Bad
    ```python
    import torch

    torch.nn.Embedding(10, 4)(torch.tensor([1, 2, 3]).float())
    ```

    ## Good
    ```python
    import torch

    torch.nn.Embedding(10, 4)(torch.tensor([1, 2, 3]))
    ```
    """
    yield Finding(
        written(event, "input") or event.node,
        f"{title(event, trace)} takes int64 or int32 indices but gets {dtype_of(event['input'])}",
        event,
        typed(event, "input"),
        cast(trace, event, "input", "int64"),
    )

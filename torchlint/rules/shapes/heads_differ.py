from collections.abc import Iterator

from torchlint.domain.events import Event
from torchlint.facts.trace import Trace
from torchlint.fixes import build
from torchlint.libraries.pytorch.nn.attention import HEADS_DIFFER
from torchlint.rules.finding import Finding
from torchlint.rules.rule import Severity, rule
from torchlint.rules.symptom import SIZE_ERROR
from torchlint.syntax import ir


@rule(
    "TL576",
    "heads-differ",
    Severity.ERROR,
    on=HEADS_DIFFER,
    remedy="pass `enable_gqa=True`, with a number of query heads that the key heads divide",
    symptom=SIZE_ERROR,
)
def heads_differ(event: Event, trace: Trace) -> Iterator[Finding]:
    """The query and the key of an attention have different numbers of heads.

    `scaled_dot_product_attention` shares a key head between several query heads only if it is asked
    to.

    ## Bad
    ```python
    import torch
    import torch.nn.functional as F

    query, key = torch.rand(2, 8, 5, 4), torch.rand(2, 2, 5, 4)
    F.scaled_dot_product_attention(query, key, key)
    ```

    ## Good
    ```python
    import torch
    import torch.nn.functional as F

    query, key = torch.rand(2, 8, 5, 4), torch.rand(2, 2, 5, 4)
    F.scaled_dot_product_attention(query, key, key, enable_gqa=True)
    ```
    """
    assert event.fault
    heads, groups = event.fault.facts["heads"], event.fault.facts["groups"]
    can_share = not heads % groups and isinstance(event.node, ir.Call)
    edits = (
        build.add_argument(event.node, "enable_gqa=True")
        if isinstance(event.node, ir.Call) and can_share
        else None
    )
    fix = build.make_fix("share the key heads", edits, safe=False)
    yield Finding(
        event.node, f"the query has {heads} heads, but the key has {groups}", event, fix=fix
    )

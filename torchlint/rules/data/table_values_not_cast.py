from collections.abc import Iterator

from torchlint.domain.events import Event
from torchlint.domain.tensors import Tensor
from torchlint.facts.data.arrays import CONVERSIONS, steps_from_table
from torchlint.facts.trace import Trace
from torchlint.fixes import build
from torchlint.rules.finding import Finding, Step
from torchlint.rules.quoting import where
from torchlint.rules.rule import Severity, rule
from torchlint.rules.symptom import raises

_LAYERS = tuple(f"torch.nn.functional.{each}" for each in ("linear", "conv1d", "conv2d"))


@rule(
    "TL616",
    "table-values-not-cast",
    Severity.ERROR,
    on=_LAYERS,
    remedy="cast the values to float32, with `.float()`",
    symptom=raises("dtype|should be the same|scalar type", "dtype"),
)
def table_values_not_cast(event: Event, trace: Trace) -> Iterator[Finding]:
    """Numbers that pandas read reach a float32 layer without a cast.

    `read_csv` gives float64 or int64 columns, and tensors keep that dtype. A layer takes neither.

    ## Bad
    ```python
    import pandas as pd
    import torch

    features = torch.tensor(pd.read_csv("houses.csv").values)
    print(torch.nn.Linear(8, 1)(features))
    ```

    ## Good
    ```python
    import pandas as pd
    import torch

    features = torch.tensor(pd.read_csv("houses.csv").values).float()
    print(torch.nn.Linear(8, 1)(features))
    ```
    """
    given, weight = event["input"], event["weight"]
    if not (isinstance(given, Tensor) and isinstance(weight, Tensor)) or event.fault:
        return
    if given.dtype is None and weight.dtype == "float32" and (steps := steps_from_table(given)):
        conversion = next((each for each in steps if each.name in CONVERSIONS), None)
        source = conversion or steps[-1]
        # The cast is not put on the conversion, whose result may also hold the labels.
        node = event.given.get("input")
        yield Finding(
            node or event.node,
            f"a float32 layer gets the float64 or int64 values of a table ({where(source.node)})",
            event,
            (Step(source.node, "the values keep the table's dtype"),),
            build.make_fix("cast it", build.append(node, ".float()") if node else None, safe=False),
        )

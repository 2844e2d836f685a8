from collections.abc import Iterator

from torchlint.domain.events import Event
from torchlint.facts.trace import Trace
from torchlint.facts.versions.constructors import constructor_name, unknown_sample
from torchlint.fixes.versions.constructors import modernised
from torchlint.libraries.pytorch.legacy import CONSTRUCTOR
from torchlint.rules.finding import Finding
from torchlint.rules.rule import Severity, rule
from torchlint.rules.symptom import raises, shows


@rule(
    "TL103",
    "legacy-constructor-on-element",
    Severity.ADVICE,
    on=CONSTRUCTOR,
    remedy="use `torch.as_tensor` with a `dtype`",
    symptom=shows("taken_for_size") | raises("negative dim|must be a sequence", "type"),
)
def legacy_constructor_on_element(event: Event, trace: Trace) -> Iterator[Finding]:
    """A typed constructor gets a sample of a dataset, whose type decides what it does.

    `FloatTensor(self.x[i])` converts a row of an array. But it takes an integer for a size and
    returns garbage, and it raises on a float or on a tensor of another dtype. `torch.as_tensor`
    converts each of them. The rule applies in `__getitem__`, where the sample's type is not known.

    ## Bad
    ```python
    import torch


    class Samples(torch.utils.data.Dataset):
        def __getitem__(self, index):
            return torch.LongTensor(self.labels[index])
    ```

    ## Good
    ```python
    import torch


    class Samples(torch.utils.data.Dataset):
        def __getitem__(self, index):
            return torch.as_tensor(self.labels[index], dtype=torch.long)
    ```
    """
    if (written := unknown_sample(event)) and not event.fault:
        message = (
            f"`{constructor_name(event)}` returns garbage or raises "
            f"if `{written.text}` is a single number"
        )
        yield Finding(
            event.node, message, event, fix=modernised(event, trace, "as_tensor", safe=False)
        )

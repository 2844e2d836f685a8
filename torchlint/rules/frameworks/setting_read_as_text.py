from collections.abc import Iterator

from torchlint.facts.frameworks.settings import misread_settings
from torchlint.facts.trace import Trace
from torchlint.rules.finding import Finding, Step
from torchlint.rules.quoting import where
from torchlint.rules.rule import Severity, file_rule
from torchlint.rules.symptom import raises


@file_rule(
    "TL820",
    "setting-read-as-text",
    Severity.ERROR,
    remedy="write `1.0e-3`, `null` or `[0.9, 0.99]` in the file, or convert the value",
    symptom=raises("TypeError|ValueError|could not convert", "type"),
)
def setting_read_as_text(trace: Trace) -> Iterator[Finding]:
    """A setting looks like a number, `None` or a tuple, and YAML reads it as text.

    PyYAML needs a dot and a signed exponent in a float: `1.0e-3`, and not `1e-3`. No YAML reader
    knows `None` or `(0.9, 0.99)`.

    Both examples read this file:

    ```yaml
    # train.yaml
    rate: 1e-3
    ```

    ## Bad
    ```python
    import torch
    import yaml

    with open("train.yaml") as file:
        settings = yaml.safe_load(file)
    optimizer = torch.optim.SGD([torch.zeros(2, requires_grad=True)], lr=settings["rate"])
    ```

    ## Good
    ```python
    import torch
    import yaml

    with open("train.yaml") as file:
        settings = yaml.safe_load(file)
    optimizer = torch.optim.SGD([torch.zeros(2, requires_grad=True)], lr=float(settings["rate"]))
    ```
    """
    for event, use, name, value in misread_settings(trace):
        assert value.node is not None
        message = f"{use} gets the text '{value.value}' from `{name}` at {where(value.node)}"
        yield Finding(event.node, message, event, (Step(value.node, "it is read as text here"),))

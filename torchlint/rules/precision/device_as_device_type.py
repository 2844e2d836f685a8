from collections.abc import Iterator

from torchlint.domain.events import Event
from torchlint.domain.tensors import Device
from torchlint.domain.values import kind_of
from torchlint.facts.caller_inputs import values_at
from torchlint.facts.callers import is_same_for_all
from torchlint.facts.precision import start_of_text
from torchlint.facts.trace import Trace
from torchlint.fixes import build
from torchlint.libraries.pytorch.autocast import GENERAL
from torchlint.rules.finding import Finding
from torchlint.rules.quoting import quoted
from torchlint.rules.rule import Severity, rule
from torchlint.rules.symptom import may_raise

_TAKES_INDEX = 2, 4


@rule(
    "TL745",
    "device-as-device-type",
    Severity.ERROR,
    on=GENERAL,
    remedy="pass the type of the device, such as `device.type`",
    symptom=may_raise("device_type"),
)
def device_as_device_type(event: Event, trace: Trace) -> Iterator[Finding]:
    """Autocast gets a device where it takes the name of a type of device.

    A `torch.device` is refused. A text with an index, such as `"cuda:0"`, is refused before torch
    2.4, so it is reported where the project's version is older.

    ## Bad
    ```python
    import torch

    device = torch.device("cpu")
    with torch.autocast(device):
        print(torch.ones(2, 2) @ torch.ones(2, 2))
    ```

    ## Good
    ```python
    import torch

    device = torch.device("cpu")
    with torch.autocast(device.type):
        print(torch.ones(2, 2) @ torch.ones(2, 2))
    ```
    """
    given, node = event["device_type"], event.given.get("device_type")
    name, is_old = (
        quoted(node, "the argument"),
        (trace.torch_version or _TAKES_INDEX) < _TAKES_INDEX,
    )
    if isinstance(given, Device) and node:
        gets_text = any(kind_of(each) == "str" for each in values_at(trace, node))
        edits = None if gets_text else build.append(node, ".type")
        fix = build.make_fix("pass its type", edits, safe=is_same_for_all(trace, event, node))
        yield Finding(
            node, f"{name} is a `torch.device`, but `device_type` takes a text", event, fix=fix
        )
    elif is_old and ":" in start_of_text(given):
        message = f"{name} has an index, which `device_type` refuses before torch 2.4"
        yield Finding(node or event.node, message, event, remedy='pass "cuda"')

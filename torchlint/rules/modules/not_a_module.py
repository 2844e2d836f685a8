from collections.abc import Iterator

from torchlint.domain.events import Event
from torchlint.domain.library import LIBRARY
from torchlint.domain.objects import Class, Function
from torchlint.domain.tensors import Tensor
from torchlint.domain.values import Api, Container, Items, Value, items_of
from torchlint.facts.modules.instances import as_module
from torchlint.facts.trace import Trace
from torchlint.fixes.layers import spread_layers
from torchlint.libraries.pytorch.nn.containers import MODULE_LIST, SEQUENTIAL
from torchlint.rules.finding import Finding
from torchlint.rules.quoting import quoted
from torchlint.rules.rule import Severity, rule
from torchlint.rules.symptom import raises


@rule(
    "TL426",
    "not-a-module",
    Severity.ERROR,
    on=(SEQUENTIAL, MODULE_LIST),
    remedy="pass an instance of a module: call the class, or wrap the function in a module",
    symptom=raises("is not a Module subclass", "type"),
)
def not_a_module(event: Event, trace: Trace) -> Iterator[Finding]:
    """`Sequential` or `ModuleList` is given something that is not a module.

    A list that is not spread with `*`, a class without its parentheses, a function and a tensor are
    all refused with a `TypeError`.

    ## Bad
    ```python
    from torch import nn

    layers = [nn.Linear(4, 4), nn.ReLU()]
    model = nn.Sequential(layers)
    ```

    ## Good
    ```python
    from torch import nn

    layers = [nn.Linear(4, 4), nn.ReLU()]
    model = nn.Sequential(*layers)
    ```
    """
    holder, given = as_module(event.receiver), items_of(event["modules"])
    if holder is None or given is None or not event.passed:
        return
    if not given.exact and event.guard and any(map(as_module, given.values)):
        return  # the same condition may have picked what went into the list
    for value in given.values:
        if what := _described(value):
            node = next((node for each, node in event.passed.positional if each is value), None)
            name = quoted(node, "")
            culprit = f"{name} is {what}" if name else f"gets {what}"
            message = f"`{event.name}` takes modules, but {culprit}"
            fix = spread_layers(trace, event, value, node)
            yield Finding(event.node, message, event, fix=fix, remedy=_remedy(event, value))
            return


def _described(value: Value) -> str | None:
    match value:
        case Container(kind="list"):
            return "a list"
        case Items():
            return "a tuple"
        case Class():
            return f"the class `{value.node.name}`"
        case Api(name) if name.startswith("torch.") and name in LIBRARY.bases:
            return "a class"
        case Api(name) if name.startswith("torch.") and name in LIBRARY.rows:
            return "a function"
        case Function():
            return "a function"
        case Tensor() if not value.is_inferred:
            return "a parameter" if value.is_parameter else "a tensor"
    return None


def _remedy(event: Event, value: Value) -> str | None:
    if isinstance(value, Tensor):
        return "keep it in an `nn.ParameterList`, or as an attribute of the module"
    if items_of(value) is None:
        return None
    return "spread it with `*`" if event.op == SEQUENTIAL else "make it an `nn.ModuleList` too"

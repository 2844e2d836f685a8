from collections.abc import Iterator

from torchlint.domain.events import TEST, UNUSED, Event
from torchlint.domain.objects import Bound, mapping_of
from torchlint.domain.values import Symbol, entries_of
from torchlint.facts.statements import is_called_by_name, torch_name
from torchlint.facts.trace import Trace
from torchlint.fixes import build
from torchlint.rules.finding import Finding
from torchlint.rules.rule import Severity, rule
from torchlint.rules.symptom import shows
from torchlint.syntax import ir
from torchlint.syntax.display import is_displayed

_ACTIONS = frozenset({"step", "zero_grad", "backward", "eval", "train", "empty_cache"})
_QUESTIONS = frozenset({"is_available", "is_initialized", "is_grad_enabled", "device_count"})
_GETTERS = frozenset(
    """state_dict parameters size item dim numel numpy detach cpu cuda sum mean float long
    tolist""".split()
)
_USES = (
    *(f"operator.{name}" for name in ("getitem", "add", "sub", "mul", "truediv", "eq", "lt", "gt")),
    *(f"torch.optim.{name}" for name in ("SGD", "Adam", "AdamW", "RMSprop", "Adagrad", "Adadelta")),
    *("torch.save", "torch.nn.Module.load_state_dict", "list"),
)


@rule(
    "TL114",
    "method-not-called",
    Severity.WARNING,
    on=(UNUSED, TEST, *_USES),
    remedy="add the parentheses",
    symptom=shows("uncalled"),
)
def method_not_called(event: Event, trace: Trace) -> Iterator[Finding]:
    """A method is named but not called.

    `optimizer.step` alone does nothing, `if torch.cuda.is_available:` always holds, and
    `torch.save(model.state_dict, path)` saves a method. `x.size[0]` raises.

    ## Bad
    ```python
    import torch

    device = "cuda" if torch.cuda.is_available else "cpu"
    ```

    ## Good
    ```python
    import torch

    device = "cuda" if torch.cuda.is_available() else "cpu"
    ```
    """
    for node, effect in _uncalled(event):
        if isinstance(node, ir.Attribute) and not is_displayed(node):
            edits = None if is_called_by_name(node, trace) else build.append(node, "()")
            fix = build.make_fix("call it", edits, safe=False)
            yield Finding(node, f"`{node.text}` is not called, so {effect}", event, fix=fix)


def _uncalled(event: Event) -> Iterator[tuple[ir.Node | None, str]]:
    value = event.receiver
    if event.op == UNUSED:
        name = value.name if isinstance(value, Symbol) else torch_name(value)
        if name in _ACTIONS:
            yield event.node, "this line does nothing"
    elif event.op == TEST:
        if torch_name(value) in _QUESTIONS:
            yield event.node, "the test always holds"
    else:
        for argument in event.args.values():
            mapping = mapping_of(argument) if event.op != "operator.getitem" else None
            for each in entries_of(mapping).values() if mapping else [argument]:
                if isinstance(each, Bound) and torch_name(each) in _GETTERS:
                    yield each.node, "the method itself is used in place of its result"

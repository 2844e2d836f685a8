from collections.abc import Callable, Iterator

from torchlint.domain.events import Event
from torchlint.domain.values import Const, Symbol, Value, as_number, kind_of
from torchlint.facts.trace import Trace
from torchlint.fixes import build
from torchlint.fixes.in_place import must_keep_input
from torchlint.rules.finding import Finding
from torchlint.rules.rule import Severity, rule
from torchlint.rules.symptom import may_raise, shows
from torchlint.syntax import ir


def _is_rate(value: Value) -> bool:
    number = as_number(value)
    return kind_of(value) != "bool" and number is not None and 0 <= number < 1


def _is_fraction(value: Value) -> bool:
    return _is_rate(value) and isinstance(as_number(value), float)


def _is_large_eps(value: Value) -> bool:
    return (as_number(value) or 0) >= 0.1


def _is_switch(value: Value) -> bool:
    return isinstance(value, (Const, Symbol)) and kind_of(value) == "bool"


# For each callable: a parameter, the one that people mean, and the values that give it away.
_Slot = tuple[str, str, Callable[[Value], bool]]
_GROUPS: dict[str, _Slot] = {
    "TransformerEncoderLayer TransformerDecoderLayer": ("dim_feedforward", "dropout", _is_rate),
    "BatchNorm1d BatchNorm2d BatchNorm3d SyncBatchNorm InstanceNorm1d InstanceNorm2d": (
        "eps",
        "momentum",
        _is_large_eps,
    ),
    "RNN LSTM GRU": ("bias", "dropout", _is_fraction),
    "LeakyReLU functional.leaky_relu": ("negative_slope", "inplace", _is_switch),
    "ELU CELU functional.elu": ("alpha", "inplace", _is_switch),
    "Dropout Dropout1d Dropout2d Dropout3d": ("p", "inplace", _is_switch),
    "functional.dropout functional.dropout2d": ("p", "training", _is_switch),
    "Conv1d Conv2d Conv3d": ("dilation", "bias", _is_switch),
}
_SLOTS = {f"torch.nn.{name}": slot for names, slot in _GROUPS.items() for name in names.split()}


@rule(
    "TL111",
    "argument-in-wrong-slot",
    Severity.WARNING,
    on=_SLOTS,
    remedy="pass it by keyword",
    symptom=shows("wrong_slot") | may_raise("TypeError", "type"),
)
def argument_in_wrong_slot(event: Event, trace: Trace) -> Iterator[Finding]:
    """A positional argument lands in another parameter than the one it was meant for.

    `BatchNorm2d(c, 0.8)` sets `eps` and not `momentum`. `TransformerEncoderLayer(d, heads,
    dropout)` sets `dim_feedforward`. `LeakyReLU(True)` sets a slope of 1, which makes it the
    identity.

    Before you apply the fix to code ported from Keras: its momentum of 0.8 is 0.2 in torch.

    ## Bad
    ```python
    import torch

    norm = torch.nn.BatchNorm2d(64, 0.8)
    ```

    ## Good
    ```python
    import torch

    norm = torch.nn.BatchNorm2d(64, momentum=0.8)
    ```
    """
    slot, meant, gives_away = _SLOTS[event.op]
    call, written = event.node, event.given.get(slot)
    if not isinstance(call, ir.Call) or written is None or meant in event.given:
        return
    argument = next((each for each in call.arguments if each.value is written), None)
    value = event[slot]
    is_named_so = isinstance(value, Symbol) and value.default is None and value.name == meant
    if argument is None or argument.keyword:
        return
    if slot == "eps" and (value is event["num_features"] or (as_number(value) or 0) > 1):
        message = f"`{written.text}` sets `eps` of `{event.name}`, which takes only one size"
        edits = build.remove_argument(call, argument) if argument is call.arguments[-1] else None
        fix = build.make_fix("drop it", edits, safe=False)
        yield Finding(argument, message, event, fix=fix, remedy="remove the second size")
    elif gives_away(value) or is_named_so:
        edits = build.make_keyword(call, argument, meant)
        fix = build.make_fix(f"pass it as `{meant}`", edits, safe=False)
        if fix and meant == "inplace" and must_keep_input(trace, event):
            fix = build.make_fix("drop it", build.remove_argument(call, argument), safe=False)
        yield Finding(
            argument,
            f"`{written.text}` sets `{slot}` of `{event.name}`, not `{meant}`",
            event,
            fix=fix,
            remedy=f"pass it as `{meant}=`",
        )

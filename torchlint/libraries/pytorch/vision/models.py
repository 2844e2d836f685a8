"""Image classifiers. Their heads are real layers, which users read and replace.

The rest is an opaque stage: one convolution and one batch norm stand for all that it holds.
"""

from collections.abc import Callable
from functools import partial

from torchlint.domain.library import LIBRARY, Call, Transfer
from torchlint.domain.slots import CONTENT
from torchlint.domain.values import NONE, Const, Items, Reason, Symbol, Value
from torchlint.libraries.pytorch.data import held
from torchlint.libraries.pytorch.nn.module import (
    MODULE,
    SKETCHED,
    TRAINING,
    initialise,
    parameters,
    stand_in,
)

_PACKAGE = "torchvision.models"
_STAGE = f"{_PACKAGE}.Stage"
_ORDER = "<order>"  # the names of the children that `forward` runs, the head last
_PLAIN_OPTIONS = {"self", "pretrained", "weights", "progress", "num_classes", "aux_logits"}

Parts = dict[str, Value]
Builder = Callable[[Call], Parts]


def _layer(call: Call, name: str, *arguments: int | float | Value) -> Value:
    values = (each if isinstance(each, Value) else Const(each) for each in arguments)
    return call.invoke(f"torch.nn.{name}", *values)


def _stage(call: Call, width: int, *, has_norm: bool = True) -> Value:
    """Its input width and its stride stay unknown, since users change them inside it."""
    layers = [_layer(call, "Conv2d", call.unknown("int"), width, 1, call.unknown("int"))]
    layers += [_layer(call, "BatchNorm2d", width)] if has_norm else []
    return call.instance(
        _STAGE, **{CONTENT: Items(tuple(layers)), TRAINING: Const(True, call.node)}
    )


def _output(call: Call, width: int) -> Value:
    return _layer(call, "Linear", width, call["num_classes"])


def _resnet(width: int, call: Call) -> Parts:
    return {
        "conv1": _layer(call, "Conv2d", 3, 64, 7, 2, 3),
        "bn1": _layer(call, "BatchNorm2d", 64),
        "relu": _layer(call, "ReLU"),
        "maxpool": _layer(call, "MaxPool2d", 3, 2, 1),
        **{f"layer{number}": _stage(call, width >> (4 - number)) for number in (1, 2, 3, 4)},
        "avgpool": _layer(call, "AdaptiveAvgPool2d", 1),
        "fc": _output(call, width),
    }


def _pooled(call: Call, width: int, side: int, head: list[Value], has_norm: bool = True) -> Parts:
    return {
        "features": _stage(call, width, has_norm=has_norm),
        "avgpool": _layer(call, "AdaptiveAvgPool2d", side),
        "classifier": head[0] if len(head) == 1 else _layer(call, "Sequential", *head),
    }


def _hidden(call: Call, width: int, hidden: int = 4096, activation: str = "ReLU") -> list[Value]:
    return [_layer(call, "Linear", width, hidden), _layer(call, activation)]


def _alexnet(call: Call) -> Parts:
    head = [_layer(call, "Dropout"), *_hidden(call, 9216), _layer(call, "Dropout")]
    return _pooled(call, 256, 6, [*head, *_hidden(call, 4096), _output(call, 4096)], has_norm=False)


def _vgg(has_norm: bool, call: Call) -> Parts:
    head = [*_hidden(call, 25088), _layer(call, "Dropout"), *_hidden(call, 4096)]
    return _pooled(call, 512, 7, [*head, _layer(call, "Dropout"), _output(call, 4096)], has_norm)


def _densenet(width: int, call: Call) -> Parts:
    return _pooled(call, width, 1, [_output(call, width)])


def _efficientnet(width: int, call: Call) -> Parts:
    return _pooled(call, width, 1, [_layer(call, "Dropout"), _output(call, width)])


def _mobilenet_v3(width: int, hidden: int, call: Call) -> Parts:
    head = _hidden(call, width, hidden, "Hardswish")
    return _pooled(call, width, 1, [*head, _layer(call, "Dropout"), _output(call, hidden)])


def _inception(call: Call) -> Parts:
    call.owner.slots["aux_logits"] = call["aux_logits"]
    return {
        "Mixed_7c": _stage(call, 2048),
        "avgpool": _layer(call, "AdaptiveAvgPool2d", 1),
        "fc": _output(call, 2048),
    }


def _constructor(build: Builder) -> Transfer:
    def construct(call: Call) -> Value:
        initialise(call)
        call.owner.slots[SKETCHED] = NONE
        passed = call.event.passed
        if call.event.given.keys() - _PLAIN_OPTIONS or (passed and passed.open):
            stand_in(call.owner)
            return NONE
        parts = build(call)
        for name, part in parts.items():
            call.host.set_attribute(call.receiver, name, part, call.node)
        call.owner.slots[_ORDER] = Items(tuple(map(Const, parts)))
        return NONE

    return construct


def _run(call: Call, layers: list[Value], value: Value) -> Value:
    for each in layers:
        value = call.invoke(each, value)
    return value


@LIBRARY.row(f"{_STAGE}.__getitem__", "self, index")
def _part_of_stage(call: Call) -> Value:
    """An unknown module that goes wherever the stage goes."""
    part = Symbol(Reason.ELEMENT, "module", origin=call.event)
    stand_in(part).device = parameters(call.owner)[0].device
    call.store.write(call.owner, f"?{call.event.index}", part)
    return part


@LIBRARY.row(
    f"{_STAGE}.__setitem__ {_STAGE}.__delitem__ {_STAGE}.append {_STAGE}.add_module", "self"
)
def _change_stage(call: Call) -> Value:
    """It may have any width from now on."""
    return call.fill(Items((_part_of_stage(call),)))


def _classify(call: Call) -> Value:
    order = call.owner.slots.get(_ORDER)
    if not isinstance(order, Items):
        return call.unknown()
    *trunk, head = (held(call, str(each.value)) for each in order.values if isinstance(each, Const))
    logits = call.invoke(head, call.invoke("torch.flatten", _run(call, trunk, call["x"]), Const(1)))
    if "aux_logits" not in call.owner.slots:
        return logits
    switches = {call.store.decide(held(call, name)) for name in ("aux_logits", TRAINING)}
    if switches == {True}:
        return Items((logits, call.unknown()), fields=("logits", "aux_logits"), node=call.node)
    return logits if False in switches else call.unknown()


_RESNETS = """
    resnet50 resnet101 resnet152 resnext50_32x4d resnext101_32x8d wide_resnet50_2 wide_resnet101_2
"""
_EFFICIENT_WIDTHS = (1280, 1280, 1408, 1536, 1792, 2048, 2304, 2560)
MODELS: dict[str, Builder] = {
    **dict.fromkeys(("resnet18", "resnet34"), partial(_resnet, 512)),
    **dict.fromkeys(_RESNETS.split(), partial(_resnet, 2048)),
    **{f"vgg{depth}": partial(_vgg, False) for depth in (11, 13, 16, 19)},
    **{f"vgg{depth}_bn": partial(_vgg, True) for depth in (11, 13, 16, 19)},
    **{
        f"densenet{depth}": partial(_densenet, width)
        for depth, width in {121: 1024, 161: 2208, 169: 1664, 201: 1920}.items()
    },
    **{f"efficientnet_b{n}": partial(_efficientnet, w) for n, w in enumerate(_EFFICIENT_WIDTHS)},
    **{f"efficientnet_v2_{size}": partial(_efficientnet, 1280) for size in "sml"},
    "mobilenet_v2": partial(_efficientnet, 1280),
    "mobilenet_v3_small": partial(_mobilenet_v3, 576, 1024),
    "mobilenet_v3_large": partial(_mobilenet_v3, 960, 1280),
    "alexnet": _alexnet,
    "inception_v3": _inception,
}

LIBRARY.add_class(_STAGE, base=MODULE)
LIBRARY.add(
    f"{_STAGE}.forward",
    "self, x",
    lambda call: _run(call, list(call.iterate(held(call, CONTENT)).values), call["x"]),
)
for _name, _build in MODELS.items():
    _signature = "pretrained=False, progress=True, *, num_classes=1000, aux_logits=True"
    LIBRARY.add_class(f"{_PACKAGE}.{_name}", _signature, _constructor(_build), MODULE)
    LIBRARY.add(f"{_PACKAGE}.{_name}.forward", "self, x", _classify)
for _name in ("resnet", "vgg", "densenet"):
    LIBRARY.aliases[f"{_PACKAGE}.{_name}"] = _PACKAGE

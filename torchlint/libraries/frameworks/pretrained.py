"""Models and tokenizers of Transformers, timm and torchvision whose inside is not modelled.

What is known of them is where they start out, and whether they return a tensor.
"""

import re
from dataclasses import replace

from torchlint.domain.library import LIBRARY, Call, Row, Transfer
from torchlint.domain.objects import Arguments, Bound, Passed
from torchlint.domain.shapes import UNKNOWN_SHAPE
from torchlint.domain.tensors import Tensor
from torchlint.domain.values import (
    Api,
    Const,
    Items,
    Reason,
    Symbol,
    Value,
    as_text,
    content,
    pairs,
)
from torchlint.libraries.pytorch.arrays.values import prepended
from torchlint.libraries.pytorch.devices import default_place
from torchlint.libraries.pytorch.nn.module import MODULE, TRAINING, stand_in
from torchlint.libraries.pytorch.operands import MAPPING

_TOKENIZER, _GENERATE = "transformers.PreTrainedTokenizer", "transformers.GenerationMixin.generate"
LOAD_MODEL, BUILD_MODEL = "transformers.<from_pretrained>", "transformers.<from_config>"
LOAD_TOKENIZER, TOKENIZE = "transformers.<tokenizer>", f"{_TOKENIZER}.__call__"
ADD_TOKENS = f"{_TOKENIZER}.add_tokens"
CLASS_NAME = "<class>"  # a key of `Event.args`, where a model or a tokenizer is made
_MODEL = re.compile(
    r"transformers\.([A-Z]\w*(?:Model|For[A-Z]\w+))(\.from_pretrained|\.from_config)?"
)
_LOADED_TOKENIZER = re.compile(r"transformers\.\w+Tokenizer(Fast)?\.from_pretrained")
SEGMENTERS = """
    fcn_resnet50 fcn_resnet101 deeplabv3_resnet50 deeplabv3_resnet101 deeplabv3_mobilenet_v3_large
    lraspp_mobilenet_v3_large
""".split()
_PLACING_OPTIONS = frozenset(
    {"device", "device_map", "quantization_config", "load_in_4bit", "load_in_8bit", "tp_plan"}
)


def _module(call: Call, returns: str | None = None) -> Symbol:
    made, passed = Symbol(Reason.CALL, "module", origin=call.event), call.event.passed
    if passed and not passed.open and _PLACING_OPTIONS.isdisjoint(passed.keywords):
        stand_in(made).device = default_place(call)
    if returns:
        made.slots[MAPPING] = Const(returns)
    return made


def _gives_tuples(call: Call) -> bool:
    """Whether the call, or the one that made its configuration, may ask for plain tuples."""
    passed = call.event.passed or Arguments([])
    configs = (
        each.origin.passed for each in passed.values() if isinstance(each, Symbol) and each.origin
    )
    return any(
        each.open or not each.keywords.keys().isdisjoint(("return_dict", "torchscript"))
        for each in (passed, *filter(None, configs))
    )


def _transformer(name: str, *, is_loaded: bool) -> Transfer:
    def transfer(call: Call) -> Value:
        passed = call.event.passed
        if passed is None or passed.open or "trust_remote_code" in passed.keywords:
            return Symbol(Reason.CALL, "module", origin=call.event)
        call.event.args[CLASS_NAME] = Const(name)
        made = _module(call, None if _gives_tuples(call) else "a `ModelOutput`")
        made.slots["generate"] = Bound(Api(_GENERATE), made)
        made.slots["parallelize"] = Bound(Api(f"{MODULE}._apply"), made)
        made.slots[TRAINING] = Const(not is_loaded, call.node)
        # The checkpoints of large language models are often quantised, and those load onto the GPU.
        if is_loaded and name.endswith("ForCausalLM"):
            stand_in(made).device = None
        return made

    return transfer


def _row_for(name: str) -> Row | None:
    if _LOADED_TOKENIZER.fullmatch(name):
        return Row(LOAD_TOKENIZER, "name", lambda call: call.instance(_TOKENIZER))
    match = _MODEL.fullmatch(name)
    if not match or match[1].endswith(
        ("PreTrainedModel", "Output", "Arguments", "Modeling", "Mask")
    ):
        return None
    is_loaded = match[2] == ".from_pretrained"
    is_model = not match[1].startswith("DataCollator")
    transfer = _transformer(match[1], is_loaded=is_loaded)
    return Row(LOAD_MODEL if is_loaded else BUILD_MODEL, "name", transfer) if is_model else None


def _tokens(call: Call) -> Tensor:
    shape, place = prepended(0, UNKNOWN_SHAPE), default_place(call)
    return call.tensor(shape=shape, dtype="int64", device=place, requires_grad=False, is_leaf=True)


def _gives_tensors(call: Call) -> bool:
    return call.text("return_tensors") == "pt"


@LIBRARY.row(f"{_TOKENIZER}.encode", "self, *, return_tensors=None")
def _encode(call: Call) -> Value:
    return _tokens(call) if _gives_tensors(call) else call.unknown()


@LIBRARY.row(
    f"{_TOKENIZER}.__call__ {_TOKENIZER}.encode_plus {_TOKENIZER}.batch_encode_plus",
    "self, text=None, *, return_tensors=None, padding=False",
)
def _tokenize(call: Call) -> Value:
    """A `BatchEncoding` is a dict whose entries are attributes too."""
    if not _gives_tensors(call):
        return call.unknown()
    entries = {name: _tokens(call) for name in ("input_ids", "attention_mask")}
    listed = tuple(Items((Const(name), each)) for name, each in entries.items())
    encoding = call.container("dict", Items(listed, exact=False))
    encoding.slots.update(entries, to=Bound(Api("transformers.BatchEncoding.to"), encoding))
    for name in ("token_type_ids", "data", "offset_mapping", "special_tokens_mask"):
        encoding.slots[name] = call.unknown()
    return encoding


@LIBRARY.row("transformers.BatchEncoding.to", "self")
def _move_encoding(call: Call) -> Value:
    """Unlike a tensor, it moves in place."""
    encoding, moved = call.owner, []
    for key, value in pairs(encoding):
        if isinstance(value, Tensor):
            arguments = call.rest.after(Passed(value))
            value = call.host.call(Api("torch.Tensor.to"), arguments, call.node)
            if name := as_text(key):
                call.store.write(encoding, name, value)
        moved.append(Items((key, value)))
    call.fill(replace(content(encoding), values=tuple(moved)))
    return encoding


LIBRARY.add(_GENERATE, "self", Call.unknown)  # it moves its inputs to the model's device
LIBRARY.add_class(_TOKENIZER)
LIBRARY.add(f"{ADD_TOKENS} {_TOKENIZER}.add_special_tokens", "self, tokens", Call.unknown)
LIBRARY.row_makers["transformers."] = _row_for
for _name in SEGMENTERS:
    LIBRARY.add(
        f"torchvision.models.segmentation.{_name}",
        "",
        lambda c: _module(c, "a dict"),
        is_sketch=True,
    )
LIBRARY.add("timm.create_model timm.models.create_model", "model_name", _module, is_sketch=True)

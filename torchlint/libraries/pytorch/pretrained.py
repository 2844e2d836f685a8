"""Models and tokenizers of Transformers, timm and torchvision whose inside is not modelled.

What is known of them is where they start out, and whether they return a tensor.
"""

from dataclasses import replace
from itertools import product

from torchlint.domain.library import LIBRARY, Call, Transfer
from torchlint.domain.shapes import UNKNOWN_SHAPE
from torchlint.domain.tensors import Tensor
from torchlint.domain.values import (
    Api,
    Bound,
    Const,
    Items,
    Passed,
    Reason,
    Symbol,
    Value,
    as_text,
    content,
    pairs,
)
from torchlint.libraries.pytorch.arrays.values import prepended
from torchlint.libraries.pytorch.devices import default_place
from torchlint.libraries.pytorch.nn.module import MODULE, stand_in
from torchlint.libraries.pytorch.operands import MAPPING

_TOKENIZER, _GENERATE = "transformers.PreTrainedTokenizer", "transformers.GenerationMixin.generate"
_FAMILIES = "Albert Bart Bert Deberta DebertaV2 DistilBert Electra GPT2 Roberta T5 ViT XLMRoberta"
_HEADS = """
    ForSequenceClassification ForTokenClassification ForQuestionAnswering ForMaskedLM
    ForMultipleChoice ForImageClassification ForConditionalGeneration ForSeq2SeqLM LMHeadModel
"""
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


def _transformer(*, starts_on_cpu: bool) -> Transfer:
    def transfer(call: Call) -> Value:
        passed = call.event.passed
        if passed is None or passed.open or "trust_remote_code" in passed.keywords:
            return Symbol(Reason.CALL, "module", origin=call.event)
        made = _module(call, "a `ModelOutput`")
        made.slots["generate"] = Bound(Api(_GENERATE), made)
        made.slots["parallelize"] = Bound(Api(f"{MODULE}._apply"), made)
        if not starts_on_cpu:
            stand_in(made).device = None
        return made

    return transfer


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
    "self, *, return_tensors=None",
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


def _add_loader(name: str, transfer: Transfer) -> None:
    LIBRARY.add(f"transformers.{name}.from_pretrained", "name", transfer)


LIBRARY.add(_GENERATE, "self", Call.unknown)  # it moves its inputs to the model's device
LIBRARY.add_class(_TOKENIZER)
for _family, _kind in product(("Auto", *_FAMILIES.split()), ("Tokenizer", "TokenizerFast")):
    _add_loader(_family + _kind, lambda call: call.instance(_TOKENIZER))
for _family in ("Auto", *_FAMILIES.split()):
    _add_loader(f"{_family}Model", _transformer(starts_on_cpu=True))
for _family, _head in product(("AutoModel", *_FAMILIES.split()), _HEADS.split()):
    _add_loader(_family + _head, _transformer(starts_on_cpu=True))
# The checkpoints of large language models are often quantised, and those load onto the GPU.
_add_loader("AutoModelForCausalLM", _transformer(starts_on_cpu=False))
for _name in SEGMENTERS:
    LIBRARY.add(f"torchvision.models.segmentation.{_name}", "", lambda c: _module(c, "a dict"))
LIBRARY.add("timm.create_model timm.models.create_model", "model_name", _module)

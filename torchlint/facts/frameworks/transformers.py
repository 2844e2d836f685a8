"""How the models, tokenizers and adapters of Transformers and PEFT are used."""

from collections.abc import Iterator

from torchlint.domain.events import Event
from torchlint.domain.join import members
from torchlint.domain.objects import Scope, mapping_of
from torchlint.domain.tensors import Tensor, current
from torchlint.domain.values import (
    FALSE,
    NONE,
    Const,
    Items,
    Symbol,
    Value,
    as_int,
    as_text,
    by_default,
    items_of,
    pairs,
)
from torchlint.facts.absence import may_be_touched
from torchlint.facts.control import always_with
from torchlint.facts.graph import outputs_of, sources
from torchlint.facts.order import first_after, in_same_run
from torchlint.facts.provenance import origin, roots
from torchlint.facts.trace import Trace, identity
from torchlint.libraries.frameworks.pretrained import (
    ADD_TOKENS,
    BUILD_MODEL,
    CLASS_NAME,
    LOAD_MODEL,
    LOAD_TOKENIZER,
    TOKENIZE,
)
from torchlint.libraries.frameworks.trainer import LOAD_ADAPTER
from torchlint.libraries.pytorch.autograd import BACKWARD
from torchlint.libraries.pytorch.collation import stacked_sample
from torchlint.libraries.pytorch.nn.module import MODULE_CALL, STAND_IN, TRAINING
from torchlint.libraries.pytorch.operands import MAPPING
from torchlint.libraries.pytorch.optim import STEP
from torchlint.libraries.stdlib.containers import is_slice
from torchlint.syntax import ir
from torchlint.syntax.ancestry import ancestors

_COPIES = ("contiguous", "clone", "to", "cuda", "long", "tensor", "detach")
# Most vocabularies that get one of these already have it.
_USUAL_TOKENS = frozenset(
    "[PAD] [UNK] [CLS] [SEP] [MASK] <pad> <unk> <s> </s> <mask> <|endoftext|> <eos> <bos>".split()
)
_WITH_SPARE_ROWS = (
    "qwen",
    "pythia",
    "neox",
    "t5",
    "phi",
    "olmo",
    "opt-",
    "bloom",
    "gpt-j",
    "codegen",
)


def _class_of(model: Value) -> str:
    made = origin(model)
    is_model = made and made.op in (LOAD_MODEL, BUILD_MODEL) and made.result is model
    return (as_text(made.args.get(CLASS_NAME, NONE)) or "") if made and is_model else ""


def _is_causal(model: Value) -> bool:
    return _class_of(model).endswith(("ForCausalLM", "LMHeadModel"))


def _model_calls(trace: Trace) -> list[Event]:
    calls = trace.find(MODULE_CALL) if trace.find(LOAD_MODEL, BUILD_MODEL, LOAD_ADAPTER) else ()
    return [each for each in calls if isinstance(each.receiver, Symbol) and not each.speculative]


def _given(call: Event, name: str, position: int | None = None) -> Value | None:
    if call.passed and name in call.passed.keywords:
        return call.passed.keywords[name].value
    placed = call.passed.positional[1:] if call.passed else []
    return placed[position].value if position is not None and position < len(placed) else None


def _step_that_trains(trace: Trace, call: Event) -> Event | None:
    """The step of an optimizer that holds a model, after a backward pass through this call."""
    weight = call.receiver.slots.get(STAND_IN) if isinstance(call.receiver, Symbol) else None
    passes = (each for each in in_same_run(trace, call, BACKWARD) if each.index > call.index)
    backward = next((e for e in passes if call in map(origin, sources(outputs_of(e)))), None)
    if not (backward and weight and call.grad_enabled is not False):
        return None
    steps = (each for each in in_same_run(trace, backward, STEP) if each.index > backward.index)
    return next((each for each in steps if _held(each, weight)), None)


def _held(step: Event, weight: Value) -> Tensor | None:
    found = getattr(step["parameters"], "values", ())
    return next(
        (e for e in found if isinstance(e, Tensor) and e.identity is identity(weight)), None
    )


def trained_as_loaded(trace: Trace) -> Iterator[tuple[Event, Event]]:
    """Each call that trains a model in the eval mode that it was loaded in, with that load.

    Most causal language models have no dropout, so their mode changes nothing.
    """
    seen = set()
    for call in _model_calls(trace):
        model, load, mode = call.receiver, origin(call.receiver), call.args.get(TRAINING)
        is_as_loaded = load and mode == FALSE and getattr(mode, "node", None) is load.node
        if not (load and is_as_loaded) or model in seen or _class_of(model).endswith("ForCausalLM"):
            continue
        step = _step_that_trains(trace, call)
        weight = _held(step, model.slots[STAND_IN]) if step and isinstance(model, Symbol) else None
        if weight and weight.requires_grad is not False and not _may_be_frozen(trace, weight):
            seen.add(model)
            yield call, load


def _may_be_frozen(trace: Trace, weight: Tensor) -> bool:
    changes = trace.find("torch.Tensor.requires_grad_")
    return any(
        weight.identity in map(identity, (e.receiver, *members(e.receiver))) for e in changes
    )


def backward_after(trace: Trace, event: Event) -> tuple[Event, ...]:
    return tuple(filter(None, [first_after(trace.find(BACKWARD), event, event.region.entry)]))


def frozen_adapters(trace: Trace) -> Iterator[tuple[Event, Event]]:
    """Each load of an adapter that stays frozen, with the step that is to train it."""
    for load in trace.find(LOAD_ADAPTER):
        calls = (each for each in _model_calls(trace) if each.receiver is load.result)
        step = next(filter(None, (_step_that_trains(trace, each) for each in calls)), None)
        held = getattr(step["parameters"], "values", ()) if step else ()
        if step and all(getattr(each, "requires_grad", None) is False for each in held):
            yield load, step


def _cut(value: Value | None) -> tuple[Value, int | None, int | None] | None:
    """What a value is a slice of in its last dimension, with the bounds."""
    found = roots(value, _COPIES) if value else []
    if len(found) == 1 and (sample := stacked_sample(found[0])):
        found = roots(current(sample), _COPIES)
    made = origin(found[0]) if len(found) == 1 else None
    index = made.args.get("index") if made and made.name in ("__getitem__", "getitem") else None
    if isinstance(index, Items) and not is_slice(index) and index.values:
        index = index.values[-1]
    if not (made and isinstance(index, Items) and is_slice(index)):
        return None
    if not all(isinstance(each, Const) for each in index.values):
        return None
    return identity(made.receiver), as_int(index.values[0]), as_int(index.values[1])


def shifted_labels(trace: Trace) -> Iterator[Event]:
    for call in (each for each in _model_calls(trace) if _is_causal(each.receiver)):
        inputs, labels = _cut(_given(call, "input_ids", 0)), _cut(_given(call, "labels"))
        if (
            inputs
            and labels
            and not _given(call, "shift_labels")
            and inputs[0] is labels[0]
            and (inputs[1:], labels[1:]) == ((None, -1), (1, None))
        ):
            yield call


def unmasked_batches(trace: Trace) -> Iterator[tuple[Event, Event]]:
    """Each call of an encoder on padded tokens without their mask, with what padded them."""
    for call in _model_calls(trace):
        tokens = _given(call, "input_ids", 0)
        if not tokens or not _class_of(call.receiver) or _is_causal(call.receiver):
            continue
        if _class_of(call.receiver).startswith("CLIPText"):  # it too attends only backwards
            continue
        if _given(call, "attention_mask", 1) or not call.passed or call.passed.open:
            continue
        found = roots(tokens, _COPIES)
        made = origin(found[0]) if len(found) == 1 else None
        if made and made.op == TOKENIZE and _pads(made):
            yield call, made


def _pads(tokenizing: Event) -> bool:
    padding, texts = by_default(tokenizing["padding"]), items_of(tokenizing["text"])
    is_batch = texts is not None and texts.count not in (0, 1)
    return padding == Const("max_length") or (
        is_batch and padding in (Const(True), Const("longest"))
    )


def _new_token(tokens: Value, is_causal: bool) -> str | None:
    named = mapping_of(tokens)
    listed = [each for _, each in pairs(named)] if named else [tokens]
    words = (e for each in listed for e in getattr(items_of(each), "values", (each,)))
    usual = _USUAL_TOKENS - {"[PAD]"} if is_causal else _USUAL_TOKENS
    marked = (text for each in words if (text := as_text(each)) and text not in usual)
    return next((each for each in marked if not each.isalpha()), None)


def tokens_without_rows(trace: Trace) -> Iterator[tuple[Event, Event, str]]:
    """Each addition of a token, and the call of a model from the same checkpoint."""
    additions = [each for each in trace.find(ADD_TOKENS) if not each.speculative]
    if not additions or any("resize_token_embeddings" in e.mentions for e in trace.files.values()):
        return
    checkpoints = {each.result: each["name"] for each in trace.find(LOAD_TOKENIZER)}
    for addition in additions:
        name = checkpoints.get(addition.receiver, NONE)
        spelt = str(getattr(by_default(name), "value", "")).lower()
        if name == NONE or any(each in spelt for each in _WITH_SPARE_ROWS):
            continue
        for call in _model_calls(trace):
            load = origin(call.receiver)
            is_pair = load and load.op == LOAD_MODEL and load["name"] == name
            if not (load and is_pair) or not load.given.keys().isdisjoint(("vocab_size", "config")):
                continue
            token = _new_token(addition["tokens"], _is_causal(call.receiver))
            is_seen = not may_be_touched(trace, load.index, call.index, call.receiver)
            if token and is_seen and addition.index < call.index and always_with(call, addition):
                yield addition, call, token
                break


def unpacked_outputs(trace: Trace) -> Iterator[tuple[Event, ir.Display]]:
    """Each call of a model whose output is unpacked at once, with the names that it goes to."""
    settings = trace.assignments_to("return_dict")
    is_configured = any(not isinstance(each["owner"], Scope) for each in settings)
    for call in _model_calls(trace):
        is_mapping = isinstance(call.result, Symbol) and MAPPING in call.result.slots
        is_asked = call.passed and (call.passed.open or "return_dict" in call.passed.keywords)
        is_asked = is_asked or is_configured
        module = trace.files.get(call.node.source)
        match ancestors(module, call.node)[:1] if module and is_mapping and not is_asked else ():
            case [ir.Assign(targets=[ir.Display() as names])]:
                yield call, names

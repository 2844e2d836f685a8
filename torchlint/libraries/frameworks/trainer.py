"""The `Trainer` of Transformers, and the adapters of PEFT."""

from torchlint.domain.library import LIBRARY, Call
from torchlint.domain.objects import Instance
from torchlint.domain.tensors import presumed
from torchlint.domain.values import NONE, Const, Items, Reason, Symbol, Value
from torchlint.libraries.frameworks.hooks import own_member
from torchlint.libraries.frameworks.placing import configure, unknown_batch
from torchlint.libraries.pytorch.collation import unknown_part
from torchlint.libraries.pytorch.nn.module import is_module, stand_in
from torchlint.libraries.pytorch.operands import MAPPING

HF_TRAINER = "transformers.Trainer"
TRAIN = f"{HF_TRAINER}.train"
LOAD_ADAPTER = "peft.PeftModel.from_pretrained"
_INPUTS = ("input_ids", "attention_mask", "labels")


def _construct(call: Call) -> Value:
    made = call["args"].origin if isinstance(call["args"], Symbol) else None
    options = made.passed.keywords if made and made.passed else {}
    may_stay = not options.keys().isdisjoint(("use_cpu", "no_cuda"))
    configure(call, call.unknown() if may_stay else Const("auto"), call.unknown())
    call.store.write(
        call.owner, "model", call["model"] if call["model"] != NONE else call.unknown("module")
    )
    call.escape(*(each for name, each in call.event.args.items() if name not in ("self", "model")))
    return NONE


def _inputs(call: Call) -> Value:
    """A batch is a dict, of which these keys are usual."""
    like = presumed(unknown_batch(call, call.receiver))
    entries = (Items((Const(name), unknown_part(call, like))) for name in _INPUTS)
    return Items((call.container("dict", Items(tuple(entries), exact=False)),), exact=False)


@LIBRARY.row(TRAIN, "self")
def _train(call: Call) -> Value:
    trainer, model = call.receiver, call.store.view(call.owner.slots.get("model") or call.unknown())
    if not is_module(model):
        model = call.unknown("module")
    if not any(own_member(trainer, each) for each in ("training_step", "_prepare_inputs")):
        optimizer = call.invoke(
            "torch.optim.AdamW", call.invoke("torch.nn.Module.parameters", model)
        )
        call.invoke(
            call.host.summary("transformers", "train"), trainer, model, optimizer, _inputs(call)
        )
        call.event.stop = call.host.now
    call.escape(trainer)
    return call.unknown()


@LIBRARY.row(f"{HF_TRAINER}.<drive>", "trainer")
def _train_for_an_unseen_caller(call: Call) -> Value:
    if isinstance(call.receiver, Instance) and own_member(call.receiver, "compute_loss"):
        configure(call, Const("auto"), call.unknown())
        call.invoke(TRAIN, call.receiver)
    return NONE


def _adapted(call: Call, *, is_trainable: bool | None) -> Symbol:
    """The base is changed in place, and the result forwards to it."""
    base, made = call["model"], Symbol(Reason.CALL, "module", origin=call.event)
    if isinstance(base, Symbol) and MAPPING in base.slots:
        made.slots[MAPPING] = base.slots[MAPPING]
    call.escape(base)
    stand_in(made).requires_grad = False if is_trainable is False else None
    return made


@LIBRARY.row(
    f"{LOAD_ADAPTER} peft.PeftModelForCausalLM.from_pretrained",
    "model, model_id, adapter_name=None, is_trainable=False",
)
def _load_adapter(call: Call) -> Value:
    return _adapted(call, is_trainable=call.flag("is_trainable"))


LIBRARY.add("peft.get_peft_model", "model, peft_config", lambda c: _adapted(c, is_trainable=None))
LIBRARY.add_class(HF_TRAINER, "model=None, args=None", _construct)
LIBRARY.add_class("transformers.Seq2SeqTrainer", "model=None, args=None", _construct, HF_TRAINER)
LIBRARY.partly_known.update((HF_TRAINER, "transformers.Seq2SeqTrainer"))
LIBRARY.drivers[HF_TRAINER] = f"{HF_TRAINER}.<drive>"

"""Runs that evaluate a trained model while it is in train mode."""

from collections.abc import Iterator
from typing import NamedTuple

from torchlint.domain.events import Event
from torchlint.domain.objects import Instance
from torchlint.domain.tensors import data_in
from torchlint.domain.values import NONE, TRUE, Api, Cell, Const, Symbol
from torchlint.facts.absence import attributes_in, called_name
from torchlint.facts.batches import batch_round
from torchlint.facts.control import is_in_constructor, may_coincide
from torchlint.facts.graph import arguments_of
from torchlint.facts.order import during, held_by, is_periodic, last_before, rounds_around, span_of
from torchlint.facts.provenance import origin
from torchlint.facts.trace import Trace, identity
from torchlint.facts.training.forwards import (
    EVAL,
    TRAIN,
    Forward,
    forwards_in,
    is_in_training_loop,
    is_only_measured,
    is_scored,
    is_switched_by_layer,
    mode_of,
    switch_behind,
    training_round,
)
from torchlint.facts.training.unseen import has_unseen_backward
from torchlint.libraries.pytorch import optim
from torchlint.libraries.pytorch.autograd import BACKWARD, GRAD
from torchlint.libraries.pytorch.checkpoints import LOAD_STATE_DICT
from torchlint.libraries.pytorch.nn.module import modules
from torchlint.syntax import ir


class Evaluation(NamedTuple):
    """`active` depends on the mode, which `switch` set. Unless it `is_whole`, a part is run."""

    forward: Forward
    active: Event
    switch: Event | None
    loaded: Event | None
    is_whole: bool


def evaluations_in_train_mode(trace: Trace) -> Iterator[Evaluation]:
    forwards, reported = forwards_in(trace), set()
    training = {_call_path(each) for each in forwards if each.trains}
    for forward in forwards:
        active = next(filter(_is_in_train_mode, forward.moded), None)
        if active is None or not _evaluates(trace, forward):
            continue
        if forward.first.grad_enabled is not False and _call_path(forward) in training:
            continue
        switch = switch_behind(trace, mode_of(active), active)
        if is_switched_by_layer(trace, EVAL, switch, forward):
            continue
        if _may_be_alias_switched(trace, switch, forward) or _is_out_of_reach(
            trace, forward, active
        ):
            continue
        since = None if switch and _resumes_training(trace, switch, forward) else switch
        trained = _training_before(forwards, forward, since)
        loaded = None if switch else _loading_before(trace, forward)
        whole = trained.model if trained else loaded.receiver if loaded else forward.model
        place = whole, forward.region.node, forward.region.entry
        if place not in reported and _is_mistaken(trace, forward, switch, trained, loaded):
            reported.add(place)
            yield Evaluation(forward, active, switch, loaded, whole is forward.model)


def _resumes_training(trace: Trace, switch: Event, forward: Forward) -> bool:
    """A `train()` in a loop that trains is meant for the next pass, and not for what follows."""
    loops = (loop for each, loop in rounds_around(switch) if held_by(trace.find(BACKWARD), each))
    return any(span_of(each)[1] <= forward.first.index for each in loops)


def _is_out_of_reach(trace: Trace, forward: Forward, active: Event) -> bool:
    """Whether `eval()` was called, and passed by a layer that the model has not registered."""
    model = forward.model
    if not isinstance(model, Instance) or active.layer is None or active.layer in modules(model):
        return False
    return any(each.receiver is model for each in during(trace.find(EVAL), 0, active.index))


def _may_be_alias_switched(trace: Trace, switch: Event | None, forward: Forward) -> bool:
    """Where the model is one of several, an unknown one that is switched may be the same."""
    start = switch.index if switch else forward.region.entry.start
    evals = during(trace.find(EVAL), start, forward.first.index)
    return any(each.speculative and isinstance(each.receiver, Symbol) for each in evals)


def _is_mistaken(
    trace: Trace,
    forward: Forward,
    switch: Event | None,
    trained: Forward | None,
    loaded: Event | None,
) -> bool:
    """Samples drawn during training, and runs of a fresh model, are left alone."""
    if is_only_measured(trace, forward) or (trained and _repeats_batch(trace, forward, trained)):
        return False
    if _prepares_batch(trace, forward) or (not trained and _is_smoke_test(trace, forward)):
        return False
    if isinstance(forward.model, Symbol):
        is_tested = bool(switch and trained) and is_scored(trace, forward)
        return is_tested and not _is_rollout(trace, forward)
    if trained or loaded:
        in_training = is_in_training_loop(trace, forward)
        return not in_training or (trained is not None and is_scored(trace, forward))
    is_test_loop = forward.first.grad_enabled is False and batch_round(trace, forward.first)
    is_fresh = not switch and (
        not is_in_training_loop(trace, forward) or _follows_other_eval(trace, forward)
    )
    is_seen = forward.region.entry.node is trace.module or _is_own(forward)
    return bool(is_test_loop) and is_fresh and is_seen and is_scored(trace, forward)


def _is_smoke_test(trace: Trace, forward: Forward) -> bool:
    """A file that defines a model may try it on noise, and print the sizes of what comes out."""
    made = [origin(each) for each in data_in(arguments_of(forward.first))]
    if not made or not all(each and each.name in ("randn", "rand") for each in made):
        return False
    later = trace.events[forward.stop : forward.region.stop]
    shown = [each for each in later if called_name(each) == "print"]
    return bool(shown) and all(attributes_in(each.node) & {"shape", "size"} for each in shown)


def _follows_other_eval(trace: Trace, forward: Forward) -> bool:
    """Whether its loop over batches begins right after an `eval()` that was meant for it."""
    found = batch_round(trace, forward.first)
    if found is None or during(trace.find(BACKWARD), *span_of(found[1])):
        return False
    latest = last_before(trace.find(EVAL, TRAIN, BACKWARD), forward.first, forward.region.entry)
    return latest is not None and latest.op == EVAL


def _prepares_batch(trace: Trace, forward: Forward) -> bool:
    """A run on every batch, ahead of its backward pass, picks or weighs what is trained on."""
    found = batch_round(trace, forward.first)
    if found is None or found[0] is not rounds_around(forward.first)[0][0]:
        return False
    is_ahead = bool(during(trace.find(BACKWARD), forward.stop, found[0].stop))
    return is_ahead and not is_periodic(forward.first, found[0])


def _repeats_batch(trace: Trace, forward: Forward, trained: Forward) -> bool:
    """A second look at the batch that was just trained on is part of the training."""
    found = batch_round(trace, trained.first)
    if found is None or not found[0].holds(forward.first):
        return False
    batch = set(map(identity, data_in(arguments_of(trained.first)[:1])))
    return any(identity(each) in batch for each in forward.first.inputs)


def _call_path(forward: Forward) -> tuple[ir.Node, ...]:
    return forward.node, *(each.node for each in forward.region.outward())


def _is_in_train_mode(event: Event) -> bool:
    """Set by a call, unlike a literal `training=True`."""
    mode = mode_of(event)
    if event.name == "instance_norm":  # image translation leaves it so on purpose
        return False
    return mode == TRUE and isinstance(mode, Const) and isinstance(mode.node, ir.Call)


def _evaluates(trace: Trace, forward: Forward) -> bool:
    first = forward.first
    if forward.feeds_backward:
        return False
    if is_in_constructor(first):
        return False  # a probe for shapes
    if first.grad_enabled is False:
        return True
    rounds = rounds_around(first)
    scope = rounds[0][0] if rounds else first.region.entry
    start = scope.start if rounds else first.index
    if during(trace.find(BACKWARD, GRAD, optim.STEP), start, scope.stop):
        return _follows_step(trace, forward, scope.stop)
    if not rounds and scope.node is not trace.module and not _is_own(forward):
        return False
    return not has_unseen_backward(trace, start, scope.stop) and not _is_rollout(trace, forward)


def _follows_step(trace: Trace, forward: Forward, stop: int) -> bool:
    """Whether its pass has done its training, and does no more."""
    later = during(trace.find(BACKWARD, GRAD, optim.STEP), forward.stop, stop)
    return not later and not has_unseen_backward(trace, forward.stop, stop)


def _is_rollout(trace: Trace, forward: Forward) -> bool:
    """A rollout collects outputs in an inner loop, and trains on them after it."""
    outer = training_round(trace, forward)
    return outer is not None and bool(during(trace.find(BACKWARD), forward.stop, outer.stop))


def _is_own(forward: Forward) -> bool:
    """Whether the entry point made the model, so that no caller goes on to train it."""
    model = forward.model
    return isinstance(model, Instance) and forward.region.entry.node.contains(model.node)


def _training_before(
    forwards: list[Forward], forward: Forward, switch: Event | None
) -> Forward | None:
    """A pass that trained the model, or one that it is part of, since its mode was last set."""
    start = switch.index if switch else forward.region.entry.start
    earlier = {
        each.model: each
        for each in forwards
        if start <= each.first.index < forward.first.index and each.trains
        if may_coincide(each.first, forward.first)
    }
    wholes = (
        each
        for model, each in earlier.items()
        if isinstance(model, Cell) and forward.model in modules(model)
    )
    return earlier.get(forward.model) or next(wholes, None)


def _loading_before(trace: Trace, forward: Forward) -> Event | None:
    """What gave the model trained weights: a checkpoint, or a constructor that downloads them."""
    model = forward.model
    if not isinstance(model, Instance):
        return None
    loads = [
        each
        for each in during(trace.find(LOAD_STATE_DICT), 0, forward.first.index)
        if isinstance(each.receiver, Instance) and model in modules(each.receiver)
    ]
    named = trace.assignments(model)
    made = (
        each for each in trace.events[: named[0].index if named else 0] if each.node is model.node
    )
    loads += filter(_is_pretrained, made)
    load = next((each for each in loads if may_coincide(each, forward.first)), None)
    if load is None or _is_trained_later(trace, forward):
        return None
    is_apart = not forward.region.entry.holds(load)
    return None if is_apart and _may_be_switched_elsewhere(trace, forward) else load


def _is_pretrained(made: Event) -> bool:
    choices = (made.args.get(name, NONE) for name in ("pretrained", "weights"))
    is_asked = any(
        isinstance(each, Api) or (isinstance(each, Const) and each.value) for each in choices
    )
    return is_asked and made.op.startswith("torchvision.models.")


def _may_be_switched_elsewhere(trace: Trace, forward: Forward) -> bool:
    """A method or a function that was not seen to be called may follow any other."""
    return "eval" in attributes_in(trace.module) or any(
        each.receiver is forward.model for each in trace.find(EVAL)
    )


def _is_trained_later(trace: Trace, forward: Forward) -> bool:
    """A model about to be trained may be run once for its shapes, or to log its graph."""
    stop = forward.region.entry.stop
    return bool(during(trace.find(BACKWARD), forward.stop, stop)) and not is_scored(trace, forward)

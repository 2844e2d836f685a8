"""Parts of a dataset: the last batch, subsets, and folds."""

from collections.abc import Iterator

from torchlint.domain.events import ASSIGN, Event, Loop
from torchlint.domain.objects import Bound
from torchlint.domain.tensors import Tensor
from torchlint.domain.values import NONE
from torchlint.facts.absence import unseen_calls
from torchlint.facts.batches import loaders_of
from torchlint.facts.control import drawn_from
from torchlint.facts.order import (
    changing_tests,
    during,
    held_by,
    may_leave_early,
    rounds_around,
    span_of,
)
from torchlint.facts.provenance import origin
from torchlint.facts.trace import Trace
from torchlint.facts.training.optimizers import starts_afresh
from torchlint.facts.training.updates import parameters_in
from torchlint.libraries.pytorch.data import BATCHES, COLLATE, LAST_BATCH, RANDOM_SPLIT
from torchlint.libraries.pytorch.nn.module import is_module
from torchlint.syntax import ir

_FOLDS = ("KFold", "ShuffleSplit", "LeaveOneOut", "LeaveOneGroupOut")


def failures_on_last_batch(trace: Trace) -> Iterator[tuple[Event, Event, Event]]:
    """The first that fails only then: the event in this run and in that, and the batch."""
    batches = [each for each in trace.find(COLLATE) if LAST_BATCH in each.args]
    if (
        not batches
        or not trace.on_last_batches
        or any(each.fault and not each.speculative for each in trace.events)
    ):
        return
    for failed in trace.on_last_batches().events:
        rounds = rounds_around(failed) if failed.fault and not failed.speculative else []
        loaders = {each.node for _, loop in rounds for each in loaders_of(loop)}
        batch = next(
            (each for each in batches if getattr(each.receiver, "node", None) in loaders), None
        )
        own = next((each for each in trace.at(failed.node) if each.op == failed.op), None)
        is_picked = any(changing_tests(failed, region) for region, _ in rounds)
        if (
            batch
            and own
            and not is_picked
            and not any(may_leave_early(loop) for _, loop in rounds[:1])
        ):
            yield own, failed, batch
            return


def writes_through_subset(trace: Trace) -> Iterator[tuple[Event, Event]]:
    """Each attribute that is set once on what several subsets share, with their split."""
    for split in trace.find(RANDOM_SPLIT):
        writes = [
            each
            for each in during(trace.find(ASSIGN), split.stop, split.region.entry.stop)
            if each["owner"] is split["dataset"] and isinstance(each.node, ir.Attribute)
            if isinstance(each.node.value, ir.Attribute) and each.node.value.name == "dataset"
        ]
        if (
            not writes
            or any(map(rounds_around, writes))
            or during(trace.find(BATCHES), split.index, writes[-1].index)
        ):
            continue
        last = writes[-1]
        values = [each["value"] for each in writes if each["name"] == last["name"]]
        if not last.speculative and (len(values) == 1 or values[0] != values[-1]):
            yield last, split


def folds_around(trace: Trace, step: Event) -> Loop | None:
    """A loop over folds in which a step goes on training what the last fold has trained."""
    for region, loop in rounds_around(step)[1:]:
        held = [each for each in parameters_in(step) if isinstance(each, Tensor)]
        is_older = held and all(
            each.origin and each.origin.index < span_of(loop)[0] for each in held
        )
        if is_older and _is_over_folds(loop) and not starts_afresh(trace, region):
            picks = held_by(trace.find("operator.getitem"), region)
            if any(is_module(each.result) or each.result is step.receiver for each in picks):
                return None  # each fold has a model of its own
            calls = unseen_calls(trace, region.start, step.index)
            return (
                None
                if any(each.dropped and any(map(is_module, each.reached)) for each in calls)
                else loop
            )
    return None


def _is_over_folds(loop: Loop) -> bool:
    """It draws from a splitter of scikit-learn, or joins all parts but the one that it counts."""
    for made in filter(None, map(origin, drawn_from(loop.iterable or NONE))):
        callee = made.args.get("callee")
        splitter = origin(callee.receiver) if isinstance(callee, Bound) else None
        name = getattr(splitter and splitter.args.get("callee"), "name", "")
        if name.startswith("sklearn.") and name.endswith(_FOLDS):
            return True
    if not isinstance(loop.node, ir.For):
        return False
    counters = {each.text for each in ir.walk(loop.node.target) if isinstance(each, ir.Name)}
    clauses = (each for each in ir.walk(*loop.node.body) if isinstance(each, ir.Clause))
    return any(
        isinstance(test, ir.Binary)
        and test.operator == "!="
        and counters & {test.left.text, test.right.text}
        for each in clauses
        for test in each.conditions
    )

from collections.abc import Iterator

from torchlint.domain.events import Event, Loop, Region
from torchlint.domain.values import NONE, as_number
from torchlint.facts.absence import is_mentioned, unseen_calls
from torchlint.facts.batches import is_over_batches
from torchlint.facts.order import happens_every_pass, held_by, is_counting, repeats, rounds_around
from torchlint.facts.trace import Trace
from torchlint.libraries.pytorch import optim, schedulers
from torchlint.libraries.pytorch.autograd import SET_REQUIRES_GRAD
from torchlint.libraries.pytorch.checkpoints import LOAD_STATE_DICT
from torchlint.libraries.pytorch.nn.module import MODULE, is_module
from torchlint.rules.finding import Finding, Step
from torchlint.rules.loop.metrics import operands_of
from torchlint.rules.loop.updates import identities
from torchlint.rules.rule import Severity, rule
from torchlint.rules.symptom import shows
from torchlint.syntax import ir

# After any of these, training starts afresh on purpose.
_RESETS = (LOAD_STATE_DICT, SET_REQUIRES_GRAD, f"{MODULE}.requires_grad_", f"{MODULE}.apply")


@rule(
    "TL330",
    "rebuilt-optimizer",
    Severity.WARNING,
    on=optim.CONSTRUCTORS[1:],
    remedy="make the optimizer once, before the loop; change a rate through `param_groups`",
    symptom=shows("optimizer_rebuilt"),
)
def rebuilt_optimizer(made: Event, trace: Trace) -> Iterator[Finding]:
    """A new optimizer is made for the same parameters in every epoch or batch.

    Momentum and Adam's averages start from nothing each time, and so does a scheduler made with
    it. A new optimizer for each fold, task or freshly loaded model is fine.

    ## Bad
    ```python
    import torch

    model = torch.nn.Linear(4, 1)
    for epoch in range(100):
        optimizer = torch.optim.Adam(model.parameters())
        optimizer.zero_grad()
        model(torch.randn(8, 4)).pow(2).mean().backward()
        optimizer.step()
    ```

    ## Good
    ```python
    import torch

    model = torch.nn.Linear(4, 1)
    optimizer = torch.optim.Adam(model.parameters())
    for epoch in range(100):
        optimizer.zero_grad()
        model(torch.randn(8, 4)).pow(2).mean().backward()
        optimizer.step()
    ```
    """
    rounds = rounds_around(made)
    if not rounds or made.fault or not identities(made):
        return
    region, loop = rounds[0]
    again = [each for each in repeats(trace, made, loop) if each.index >= region.stop]
    if not again or again[0].fault or identities(again[0]) != identities(made):
        return
    step = next(
        (s for s in held_by(trace.find(optim.STEP), region) if s.receiver is made.receiver), None
    )
    if step is None or not happens_every_pass(trace, made, loop):
        return
    if not _is_one_epoch(trace, step, region, loop) or _starts_afresh(trace, region):
        return
    if any(_may_reshape_model(each) for each in unseen_calls(trace, region.start, made.index)):
        return
    if lost := _state_of(trace, made, region):
        message = f"a new `{made.name}` is made in every pass of the loop, which resets {lost}"
        header = loop.node.iterable if isinstance(loop.node, ir.For) else loop.node
        yield Finding(made.node, message, made, (Step(header, "the loop runs over this"),))


def _is_one_epoch(trace: Trace, step: Event, region: Region, loop: Loop) -> bool:
    """Whether a pass holds one step or one run over the batches, and not a whole training."""
    counts = is_counting(loop)
    inner = [each for held, each in rounds_around(step) if held.start > region.start]
    if not inner:
        return counts or isinstance(loop.node, ir.While) or is_over_batches(trace, loop)
    return counts and len(inner) == 1 and is_over_batches(trace, inner[0])


def _starts_afresh(trace: Trace, region: Region) -> bool:
    restored = trace.find(*_RESETS, f"{optim.OPTIMIZER}.load_state_dict")
    return bool(held_by(restored, region)) or any(
        is_mentioned(trace, region, name)
        for name in ("reset_parameters", "copy_", "load_state_dict")
    )


def _may_reshape_model(call: Event) -> bool:
    """Pruning or growing a model calls for a new optimizer."""
    return call.dropped and any(map(is_module, operands_of(call)))


def _state_of(trace: Trace, made: Event, region: Region) -> str | None:
    built = held_by(trace.find(*schedulers.CONSTRUCTORS), region)
    if any(each.args.get("optimizer") is made.receiver for each in built):
        return "its state and its schedule"
    if made.name == "SGD":
        return "its momentum" if as_number(made.args.get("momentum", NONE)) else None
    return None if made.name == "LBFGS" else "its running averages"

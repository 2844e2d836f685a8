from collections.abc import Iterator

from torchlint.domain.events import Event
from torchlint.facts.bindings import reads_of
from torchlint.facts.callers import is_same_for_all, may_be_caught
from torchlint.facts.control import always_with
from torchlint.facts.provenance import origin
from torchlint.facts.trace import Trace
from torchlint.fixes import build
from torchlint.fixes.edit import Fix
from torchlint.libraries.pytorch.checkpoints import LOAD_STATE_DICT
from torchlint.rules.data.saved_files import LOADS_OF_STATE, uses_as_module
from torchlint.rules.finding import Finding, Step
from torchlint.rules.quoting import where
from torchlint.rules.rule import Severity, file_rule
from torchlint.rules.symptom import may_raise, raises_later
from torchlint.syntax import ir
from torchlint.syntax.ancestry import ancestors

_REPORT = ("missing_keys", "unexpected_keys")


@file_rule(
    "TL607",
    "load-result-as-model",
    Severity.ERROR,
    remedy="call `load_state_dict` as a statement, and go on using the module itself",
    symptom=raises_later("_IncompatibleKeys"),
)
def load_result_as_model(trace: Trace) -> Iterator[Finding]:
    """The result of `load_state_dict` is used as the model.

    It changes the module in place, and returns only the lists of missing and unexpected keys.

    ## Bad
    ```python
    import torch

    model = torch.nn.Linear(4, 2)
    model = model.load_state_dict(model.state_dict())
    model.eval()
    ```

    ## Good
    ```python
    import torch

    model = torch.nn.Linear(4, 2)
    model.load_state_dict(model.state_dict())
    model.eval()
    ```
    """
    loads = [each for each in trace.find(*LOADS_OF_STATE) if not each.dropped]
    if not loads:
        return
    uses = {origin(value): use for use, value in reversed(list(uses_as_module(trace, moves=True)))}
    for load in loads:
        use, rebinding = uses.get(load), _rebinding(trace, load)
        is_read = rebinding is not None and _reads_report(trace, rebinding)
        is_lost = rebinding and load.op == LOAD_STATE_DICT and not is_read
        if not load.speculative and (use or is_lost):
            fate = f"is used as one at {where(use.node)}" if use else "replaces it"
            yield Finding(
                load.node,
                f"`load_state_dict` returns a report on the keys, not the model, but that {fate}",
                load,
                (Step(use.node, "it is used as a module here"),) if use else (),
                None if is_read else _keep_the_model(trace, rebinding, load, use),
                # With no use in sight, a clean run shows only that nothing needed the model.
                symptom=None if use else may_raise("_IncompatibleKeys"),
            )


def _rebinding(trace: Trace, load: Event) -> ir.Assign | None:
    """`model = model.load_state_dict(...)`."""
    receiver = load.given.get("self")
    match ancestors(trace.module, load.node)[:1]:
        case [ir.Assign(targets=[target]) as whole] if receiver and target.text == receiver.text:
            return whole
    return None


def _reads_report(trace: Trace, rebinding: ir.Assign) -> bool:
    reads = reads_of(trace.module, rebinding.targets[0])
    users = (ancestors(trace.module, each)[0] for each in reads)
    return any(
        (isinstance(each, ir.Attribute) and each.name in _REPORT)
        or (isinstance(each, ir.Assign) and isinstance(each.targets[0], ir.Display))
        for each in users
    )


def _keep_the_model(
    trace: Trace, rebinding: ir.Assign | None, load: Event, use: Event | None
) -> Fix | None:
    """Another class may have a `load_state_dict` that does return a model."""
    if rebinding is None or rebinding.end != load.node.end:
        return None
    is_crash = use is not None and always_with(load, use) and not may_be_caught(trace, use)
    is_proven = (
        is_crash
        and load.op == LOAD_STATE_DICT
        and is_same_for_all(trace, load, load.given.get("self"))
    )
    edits = build.splice(rebinding, rebinding.start, load.node.start, "")
    return build.make_fix("drop the assignment", edits, safe=is_proven)

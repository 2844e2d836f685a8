from collections.abc import Iterator

from torchlint.domain import guards
from torchlint.domain.events import Event
from torchlint.domain.values import FALSE, Bound, Cell, Instance, Value
from torchlint.facts.absence import called_name, unseen_calls
from torchlint.facts.control import may_coincide
from torchlint.facts.trace import Trace
from torchlint.fixes import build
from torchlint.fixes.edit import Fix
from torchlint.libraries.pytorch.checkpoints import LOAD_STATE_DICT
from torchlint.libraries.pytorch.wrappers import COMPILE, is_parallel
from torchlint.rules.data.saved_files import as_saved, taken_by
from torchlint.rules.finding import Finding, Step
from torchlint.rules.quoting import where
from torchlint.rules.rule import Severity, rule
from torchlint.rules.symptom import raises, shows

_INNER = {"module.": ".module", "_orig_mod.": "._orig_mod"}


@rule(
    "TL609",
    "wrapper-prefix-mismatch",
    Severity.ERROR,
    on=LOAD_STATE_DICT,
    remedy="save and load the state dict of the wrapped module, such as `model.module`",
    symptom=raises(r"in state_dict.*(module|_orig_mod)\.") | shows("keys_missed"),
)
def wrapper_prefix_mismatch(event: Event, trace: Trace) -> Iterator[Finding]:
    """A state dict is taken from a wrapped model and loaded into a plain one, or the reverse.

    `DataParallel` and `DistributedDataParallel` put `module.` before every key, and `torch.compile`
    puts `_orig_mod.`. No key then matches. With `strict=False` nothing raises, and no weight is
    loaded.

    ## Bad
    ```python
    import torch

    trained = torch.nn.DataParallel(torch.nn.Linear(4, 2))
    torch.save(trained.state_dict(), "model.pt")
    torch.nn.Linear(4, 2).load_state_dict(torch.load("model.pt"))
    ```

    ## Good
    ```python
    import torch

    trained = torch.nn.DataParallel(torch.nn.Linear(4, 2))
    torch.save(trained.module.state_dict(), "model.pt")
    torch.nn.Linear(4, 2).load_state_dict(torch.load("model.pt"))
    ```
    """
    state = event["state_dict"]
    found = [taken_by(each) for each in as_saved(trace, state) or [state]]
    takes = [each for each in found if each and may_coincide(each, event)]
    if (
        not takes
        or not all(found)
        or any(
            _may_be_changed(trace, each, event) for each in (state, *(one.result for one in takes))
        )
    ):
        return
    ours = _prefix(trace, event)
    differing = [each for each in takes if _prefix(trace, each) not in (ours, None)]
    is_one_save = all(each.node is takes[0].node and _is_optional(each, event) for each in takes)
    if ours is None or not differing or not (len(differing) == len(takes) or is_one_save):
        return
    taken = differing[0]
    saved = _prefix(trace, taken)
    contrast = f"start with `{saved}`" if saved else f"lack the `{ours}` of this wrapper"
    effect = "nothing is loaded" if event["strict"] == FALSE else "none matches"
    yield Finding(
        event.node,
        f"the keys from {where(taken.node)} {contrast}, so {effect}",
        event,
        (Step(taken.node, "the state dict is taken here"),),
        _unwrap(trace, taken, saved) if saved else _unwrap(trace, event, ours),
        f"save and load the state dict of the wrapped module, `model{_INNER[saved or ours]}`",
    )


def _is_optional(taken: Event, load: Event) -> bool:
    """Whether the user's machine or options decide if the model is wrapped."""
    own = {test: held for test, held in taken.guard.items() if test not in load.guard}
    return bool(own) and guards.is_free(own)


def _prefix(trace: Trace, event: Event) -> str | None:
    """What the receiver's keys start with. A compiled model is told apart by its name."""
    module, written = event.receiver, event.given.get("self")
    if not isinstance(module, Instance) or "prefix" in event.given:
        return None
    compiled = [e for e in trace.find(COMPILE) if e.result is module and e.index < event.index]
    if not compiled:
        return "module." if is_parallel(module) else None if "module" in module.slots else ""
    named = [each for each in trace.assignments(module) if each.index == compiled[-1].stop]
    is_compiled = written and named and named[0].node.text == written.text
    is_certain = not is_parallel(module) and not compiled[-1].guard
    return "_orig_mod." if is_compiled and is_certain else None


def _may_be_changed(trace: Trace, state: Value, load: Event) -> bool:
    """Whether its keys may have been rewritten in place."""
    for each in (*unseen_calls(trace, 0, load.index), *trace.find("operator.setitem")):
        callee = each.args.get("callee")
        if called_name(each) in ("keys", "items", "values", "get"):
            continue
        touched = [*(each.passed.values() if each.passed else ())]
        touched += [callee.receiver] if isinstance(callee, Bound) else []
        if each.index < load.index and isinstance(state, Cell) and state in touched:
            return True
    return False


def _unwrap(trace: Trace, event: Event, prefix: str) -> Fix | None:
    node = event.given.get("self")
    always = [each for each in trace.find(event.op) if each.node is event.node]
    if node is None or any(_prefix(trace, each) != prefix for each in always):
        return None
    return build.make_fix(f"use `{_INNER[prefix]}`", build.append(node, _INNER[prefix]), safe=False)

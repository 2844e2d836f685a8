from collections.abc import Iterator

from torchlint.domain.events import Event
from torchlint.domain.values import FALSE
from torchlint.facts.control import may_coincide
from torchlint.facts.data.prefixes import (
    INNER_MODULES,
    before_renaming,
    is_optional,
    may_be_rekeyed,
    prefix_of,
)
from torchlint.facts.data.saved_files import as_saved, taken_by
from torchlint.facts.trace import Trace
from torchlint.fixes.checkpoints import reach_inner_module
from torchlint.libraries.pytorch.checkpoints import LOAD_STATE_DICT
from torchlint.rules.finding import Finding, Step
from torchlint.rules.quoting import where
from torchlint.rules.rule import Severity, rule
from torchlint.rules.symptom import raises, shows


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
    state, removed = before_renaming(trace, event["state_dict"])
    found = [taken_by(each) for each in as_saved(trace, state) or [state]]
    takes = [each for each in found if each and may_coincide(each, event)]
    if (
        not takes
        or not all(found)
        or any(
            may_be_rekeyed(trace, each, event) for each in (state, *(one.result for one in takes))
        )
    ):
        return
    ours = prefix_of(trace, event)
    differing = [each for each in takes if prefix_of(trace, each) not in (ours, None)]
    is_one_save = all(each.node is takes[0].node and is_optional(each, event) for each in takes)
    if ours is None or not differing or not (len(differing) == len(takes) or is_one_save):
        return
    taken = differing[0]
    saved = prefix_of(trace, taken)
    if removed and (not saved or any(each in saved or saved in each for each in removed)):
        return
    contrast = f"start with `{saved}`" if saved else f"lack the `{ours}` of this wrapper"
    effect = "nothing is loaded" if event["strict"] == FALSE else "none matches"
    yield Finding(
        event.node,
        f"the keys from {where(taken.node)} {contrast}, so {effect}",
        event,
        (Step(taken.node, "the state dict is taken here"),),
        reach_inner_module(trace, taken, saved)
        if saved
        else reach_inner_module(trace, event, ours),
        f"save and load the state dict of `model{INNER_MODULES[saved or ours]}`, which is wrapped",
    )

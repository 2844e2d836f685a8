from collections.abc import Iterator

from torchlint.domain.events import UNSET_ATTRIBUTE, Event
from torchlint.facts.distributed.wrapping import wrapping_beside
from torchlint.facts.trace import Trace
from torchlint.fixes.distributed import unwrap_if_wrapped
from torchlint.rules.finding import Finding, Step
from torchlint.rules.quoting import quoted, where
from torchlint.rules.rule import Severity, rule
from torchlint.rules.symptom import may_raise
from torchlint.syntax import ir


@rule(
    "TL704",
    "module-of-bare-model",
    Severity.ERROR,
    on=UNSET_ATTRIBUTE,
    remedy="keep the bare model under a name of its own, from before it is wrapped",
    symptom=may_raise("has no attribute .module"),
)
def module_of_bare_model(event: Event, trace: Trace) -> Iterator[Finding]:
    """`.module` is read from a model that is wrapped on some runs only.

    With one GPU, or without the option that wraps it, the model has no such attribute. This is
    often found at the first checkpoint, an epoch into the run.

    ## Bad
    ```python
    import torch

    model = torch.nn.Linear(4, 1)
    if torch.cuda.device_count() > 1:
        model = torch.nn.DataParallel(model)
    torch.save(model.module.state_dict(), "model.pt")
    ```

    ## Good
    ```python
    import torch

    model = bare = torch.nn.Linear(4, 1)
    if torch.cuda.device_count() > 1:
        model = torch.nn.DataParallel(model)
    torch.save(bare.state_dict(), "model.pt")
    ```
    """
    node = event.node
    if isinstance(node, ir.Attribute) and (wrapping := wrapping_beside(trace, event)):
        message = (
            f"{quoted(node.value, 'the model')} has no `module` on a run that skips the wrapping "
            f"at {where(wrapping.node)}"
        )
        fix = unwrap_if_wrapped(trace, event, wrapping)
        yield Finding(node, message, event, (Step(wrapping.node, "it is wrapped only here"),), fix)

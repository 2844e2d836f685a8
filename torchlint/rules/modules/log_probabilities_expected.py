from collections.abc import Iterator

from torchlint.domain.events import Event
from torchlint.domain.values import FALSE, TRUE, as_text
from torchlint.facts.layers import operation_name, written_at
from torchlint.facts.scores import CTC, KL, NLL, SIGMOID, SOFTMAX, Scale, Scores, scores_in
from torchlint.facts.trace import Trace
from torchlint.fixes.activations import feeds_only, rename_operation, swap_loss
from torchlint.fixes.edit import Fix
from torchlint.rules.finding import Finding, Step
from torchlint.rules.rule import Severity, rule
from torchlint.rules.symptom import shows

_REMEDIES = {
    SOFTMAX: "use `log_softmax` in place of the softmax",
    SIGMOID: "use `log_softmax` in place of the sigmoid",
}


@rule(
    "TL406",
    "log-probabilities-expected",
    Severity.WARNING,
    on=(NLL, KL, CTC),
    remedy="apply `log_softmax` to the prediction",
    symptom=shows("not_log_probabilities"),
)
def log_probabilities_expected(event: Event, trace: Trace) -> Iterator[Finding]:
    """`NLLLoss`, `KLDivLoss` or `CTCLoss` gets logits or probabilities, and not their logarithm.

    None of them takes a logarithm of its input. With logits the loss falls without limit, and with
    probabilities it is negative and is no likelihood. The target of `KLDivLoss` is the other way
    round: probabilities, unless `log_target=True`.

    ## Bad
    ```python
    import torch
    import torch.nn.functional as F

    loss = F.nll_loss(F.softmax(torch.randn(2, 3), dim=1), torch.tensor([0, 2]))
    ```

    ## Good
    ```python
    import torch
    import torch.nn.functional as F

    loss = F.nll_loss(F.log_softmax(torch.randn(2, 3), dim=1), torch.tensor([0, 2]))
    ```
    """
    if event.op == NLL and (as_text(event["reduction"]) == "none" or event["reduce"] == FALSE):
        return  # it only picks each target's score, as focal losses do
    found = scores_in(event.receiver)
    if found and found.scale is not Scale.LOG_PROBABILITIES:
        expects = f"expects {Scale.LOG_PROBABILITIES.value}"
        remedy = _REMEDIES.get(found.source.op)
        yield _finding(event, expects, found, _repair(trace, event, found), remedy)
    elif event.op == KL and event["log_target"] in (TRUE, FALSE):
        wanted = Scale.LOG_PROBABILITIES if event["log_target"] == TRUE else Scale.PROBABILITIES
        if (target := scores_in(event["target"])) and target.scale is not wanted:
            activation = "log_softmax" if event["log_target"] == TRUE else "softmax"
            remedy = f"make the target with one `{activation}` of its raw scores"
            yield _finding(event, f"expects a target of {wanted.value}", target, None, remedy)


def _finding(
    event: Event, expects: str, found: Scores, fix: Fix | None, remedy: str | None
) -> Finding:
    name, source = found.scale.value, found.source
    message = f"{operation_name(event)} {expects} but gets {name} from {operation_name(source)}"
    return Finding(
        event.node, message, event, (Step(written_at(source), f"this gives {name}"),), fix, remedy
    )


def _repair(trace: Trace, loss: Event, found: Scores) -> Fix | None:
    if found.scale is Scale.LOGITS and loss.op == NLL:
        return swap_loss(trace, loss, "cross_entropy", "CrossEntropyLoss")
    target = scores_in(loss["target"]) if loss.op == KL else None
    is_shared = target and written_at(target.source) is written_at(found.source)
    if found.source.op == SOFTMAX and not is_shared and feeds_only(trace, found.source, [loss.op]):
        return rename_operation(trace, found.source, "log_softmax", "LogSoftmax")
    return None

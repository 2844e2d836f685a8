from collections.abc import Iterator

from torchlint.facts.modules.classes import built_from_data
from torchlint.facts.trace import Trace
from torchlint.facts.versions.arguments import signed_calls
from torchlint.facts.versions.uses import survey
from torchlint.fixes.versions.arguments import drop_lost_argument, fill_lost_default
from torchlint.libraries.pytorch.versions.signature import Arguments
from torchlint.libraries.pytorch.versions.table import newest
from torchlint.rules.finding import Finding
from torchlint.rules.rule import Severity, file_rule
from torchlint.rules.symptom import raises
from torchlint.rules.versions.wording import shown


@file_rule(
    "TL137",
    "wrong-arity",
    Severity.ERROR,
    remedy="pass what the signature asks for",
    symptom=raises("TypeError: .*(takes|missing|multiple values|combination)"),
)
def wrong_arity(trace: Trace) -> Iterator[Finding]:
    """A call with too many or too few arguments, or one given twice.

    Every overload of the target version is tried. Tensors passed one by one where a list is meant
    are the usual cause. Old code may also count on a default that is gone (`steps` of `linspace`),
    or hand `verbose` on to the base class of a scheduler.

    ## Bad
    ```python
    import torch

    a, b = torch.ones(2, 3), torch.zeros(2, 3)
    both = torch.cat(a, b, 1)
    ```

    ## Good
    ```python
    import torch

    a, b = torch.ones(2, 3), torch.zeros(2, 3)
    both = torch.cat([a, b], 1)
    ```
    """
    if survey(trace).version > newest():
        return
    for use, call, entry in signed_calls(trace):
        keywords = [each.keyword for each in call.arguments if each.keyword]
        stars = sum(bool(each.star) for each in call.arguments)
        given = Arguments(len(call.arguments) - len(keywords) - stars, tuple(keywords), stars > 0)
        if (complaint := entry.complaint(given, use.version)) and not use.is_guarded():
            if entry.kind == "native" and entry.accepts(given, newest()):
                continue  # the stubs of older releases leave out some overloads
            if any(module.node is call for _, module in built_from_data(trace)):
                continue  # the rule on classes used as layers says why
            most = max(len(each.positional) for each in entry.overloads(use.version))
            fix = fill_lost_default(use) or drop_lost_argument(use, call, most)
            yield Finding(call, f"{shown(use)} {complaint}", fix=fix)

from collections.abc import Iterator

from torchlint.facts.frameworks.versions import outdated_overrides
from torchlint.facts.trace import Trace
from torchlint.fixes import build
from torchlint.rules.finding import Finding
from torchlint.rules.quoting import name_of
from torchlint.rules.rule import Severity, file_rule
from torchlint.rules.symptom import raises_later


@file_rule(
    "TL809",
    "override-lacks-argument",
    Severity.ERROR,
    remedy="accept the new argument",
    symptom=raises_later("unexpected keyword argument|positional arguments but"),
)
def outdated_override(trace: Trace) -> Iterator[Finding]:
    """A method of a `Trainer` subclass lacks an argument that Transformers now passes to it.

    The run raises at its first step.

    ## Bad
    ```python
    import transformers

    class Weighted(transformers.Trainer):
        def compute_loss(self, model, inputs, return_outputs=False):
            return 2 * model(**inputs).loss
    ```

    ## Good
    ```python
    import transformers

    class Weighted(transformers.Trainer):
        def compute_loss(self, model, inputs, return_outputs=False, num_items_in_batch=None):
            return 2 * model(**inputs).loss
    ```
    """
    for method, change in outdated_overrides(trace):
        last = method.parameters[-1]
        edits = (
            build.insert(last, last.end, f", {change.name}=None")
            if last.kind == "positional"
            else None
        )
        message = (
            f"`{method.name}` does not take `{change.name}`, which it gets since {change.label}"
        )
        fix = build.make_fix(f"accept `{change.name}`", edits, safe=False)
        yield Finding(
            name_of(method), message, fix=fix, remedy=f"add the parameter `{change.name}=None`"
        )

from collections.abc import Iterator

from torchlint.facts.frameworks.versions import (
    is_refused,
    removed_hooks,
    removed_keywords,
    removed_names,
)
from torchlint.facts.trace import Trace
from torchlint.fixes import build
from torchlint.fixes.frameworks import rename_if_free
from torchlint.libraries.frameworks.versions import RENAMED
from torchlint.rules.finding import Finding
from torchlint.rules.quoting import name_of
from torchlint.rules.rule import Severity, file_rule
from torchlint.rules.symptom import raises, raises_later


@file_rule(
    "TL807",
    "framework-api-removed",
    Severity.ERROR,
    remedy="follow the migration guide of that release, or pin an earlier one",
    symptom=raises("unexpected keyword|cannot import name|has no attribute"),
)
def removed_from_framework(trace: Trace) -> Iterator[Finding]:
    """A keyword, a name or a hook is gone from the project's release of a framework.

    The release is the one that the project pins, else the installed one, else the newest. This
    covers Lightning, Transformers, Accelerate and PEFT.

    ## Bad
    ```python
    import transformers

    options = transformers.TrainingArguments("out", evaluation_strategy="no")
    ```

    ## Good
    ```python
    import transformers

    options = transformers.TrainingArguments("out", eval_strategy="no")
    ```
    """
    for argument, change in removed_keywords(trace):
        new = RENAMED.get((change.owner, change.name))
        edits = rename_if_free(trace, argument, new) if new else None
        message = f"`{change.owner.rpartition('.')[2]}` no longer takes `{change.name}`"
        fix = build.make_fix(f"pass it as `{new}`", edits, safe=False)
        remedy = f"pass it as `{new}`" if new else None
        yield Finding(argument, f"{message}, since {change.label}", fix=fix, remedy=remedy)
    for node, change in removed_names(trace):
        yield Finding(node, f"`{change.owner}.{change.name}` was removed in {change.label}")
    for method, change in removed_hooks(trace):
        if is_refused(change):
            message = (
                f"the hook `{change.name}` was removed in {change.label}, and the trainer raises"
            )
            new = f"on_{change.name}".replace("training", "train")
            remedy = f"keep the outputs on the module, and use them in `{new}(self)`"
            yield Finding(
                name_of(method), message, remedy=remedy, symptom=raises_later("has been removed")
            )

from collections.abc import Iterator

from torchlint.domain.events import Event
from torchlint.domain.objects import Arguments
from torchlint.facts.callers import has_one_caller, is_same_for_all
from torchlint.facts.data.saved_files import (
    LOADS_OF_STATE,
    as_saved,
    has_other_branch,
    is_path,
    keys_of_state_dicts,
)
from torchlint.facts.trace import Trace
from torchlint.facts.uses import is_tested
from torchlint.fixes import build
from torchlint.fixes.checkpoints import read_the_file
from torchlint.libraries.pytorch.checkpoints import CONTENTS, LOAD_STATE_DICT
from torchlint.libraries.pytorch.nn.module import is_module
from torchlint.libraries.pytorch.optim import OPTIMIZER
from torchlint.rules.finding import Finding
from torchlint.rules.rule import Severity, rule
from torchlint.rules.symptom import raises, shows


@rule(
    "TL606",
    "not-a-state-dict",
    Severity.ERROR,
    on=(*LOADS_OF_STATE, f"{OPTIMIZER}.load_state_dict"),
    remedy="read the file with `torch.load`, and pass the state dict in it",
    symptom=raises("dict-like|loading state_dict|no attribute 'copy'") | shows("keys_missed"),
)
def not_a_state_dict(event: Event, trace: Trace) -> Iterator[Finding]:
    """`load_state_dict` gets a path, a module, or a checkpoint that only contains the state dict.

    It reads no files and unpacks nothing. With `strict=False` a whole checkpoint is accepted, and
    no weight is loaded.

    ## Bad
    ```python
    import torch

    model = torch.nn.Linear(4, 2)
    torch.save(model.state_dict(), "model.pt")
    model.load_state_dict("model.pt")
    ```

    ## Good
    ```python
    import torch

    model = torch.nn.Linear(4, 2)
    torch.save(model.state_dict(), "model.pt")
    model.load_state_dict(torch.load("model.pt"))
    ```
    """
    arguments = event.passed or Arguments([])
    passed = arguments.keywords.get("state_dict") or next(iter(arguments.positional[1:]), None)
    if passed is None or is_tested(event, passed.value):
        return
    given, node = passed
    is_modules_own = event.op == LOAD_STATE_DICT
    held = as_saved(trace, given) or [event.args.get(CONTENTS, given)]
    fix, remedy = None, None
    if is_path(given):
        what, fix = "a path", read_the_file(trace, event, node)
    elif all(map(is_module, held)):
        if node and has_other_branch(trace, node):
            return
        what, remedy = "a module", "pass its `state_dict()`"
        edits = build.append(node, ".state_dict()") if node else None
        fix = build.make_fix("take its state dict", edits, safe=False)
    elif is_modules_own and all(keys := [keys_of_state_dicts(each) for each in held]):
        what = f"a checkpoint that holds one under {' and '.join(map(repr, keys[0]))}"
        remedy = "pass the entry that holds the state dict of this module"
        if node and all(each == keys[0][:1] for each in keys):
            edits = build.append(node, f'["{keys[0][0]}"]') if keys[0][0].isidentifier() else None
            fix = build.make_fix(f"take `{keys[0][0]}` from it", edits, safe=False)
    else:
        return
    message = f"`load_state_dict` takes a state dict, but gets {what}"
    is_always = is_same_for_all(trace, event, node) or has_one_caller(trace, event)
    yield Finding(node or event.node, message, event, fix=fix if is_always else None, remedy=remedy)

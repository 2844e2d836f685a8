from collections.abc import Iterator

from torchlint.domain.events import Event
from torchlint.domain.join import members
from torchlint.domain.objects import Class, Function, Instance
from torchlint.domain.tensors import Array
from torchlint.domain.values import NONE, TRUE, Items, Value
from torchlint.facts.control import may_coincide
from torchlint.facts.data.saved_files import (
    allows_more_types,
    as_saved,
    is_path_object,
    loaded_by,
    saves_for,
    uses_as_module,
)
from torchlint.facts.trace import Trace
from torchlint.facts.versions.uses import survey
from torchlint.fixes import build
from torchlint.libraries.pytorch.checkpoints import CONTENTS, LOAD
from torchlint.libraries.pytorch.nn.module import is_module
from torchlint.rules.finding import Finding, Step
from torchlint.rules.quoting import where
from torchlint.rules.rule import Severity, file_rule
from torchlint.rules.symptom import raises
from torchlint.syntax import ir

_DEFAULT_SINCE = (2, 6)


@file_rule(
    "TL610",
    "refused-by-weights-only",
    Severity.ERROR,
    remedy="save only state dicts, tensors and plain Python values; "
    "or pass `weights_only=False` if you trust the file",
    symptom=raises("Weights only load failed"),
)
def refused_by_weights_only(trace: Trace) -> Iterator[Finding]:
    """A checkpoint holds an object that `torch.load` refuses to unpickle.

    Since torch 2.6, `torch.load` reads only tensors and plain Python values unless told otherwise.
    It refuses a whole module, an `argparse.Namespace`, a path object, a NumPy array or scalar, and
    instances of your own classes. A file that allows classes with `safe_globals` is not reported.

    ## Bad
    ```python
    import argparse

    import torch

    torch.save({"options": argparse.Namespace(width=8)}, "run.pt")
    torch.load("run.pt")
    ```

    ## Good
    ```python
    import argparse

    import torch

    torch.save({"options": vars(argparse.Namespace(width=8))}, "run.pt")
    torch.load("run.pt")
    ```
    """
    loads = trace.find(LOAD)
    if not loads or allows_more_types(trace):
        return
    as_models = {
        loaded_by(value): use
        for use, value in reversed(list(uses_as_module(trace, moves=False)))
        if not as_saved(trace, value)
    }
    for load in loads:
        if load.speculative or not _is_restricted(trace, load):
            continue
        saves = [each for each in saves_for(trace, load) if may_coincide(each, load)]
        refused = [_refused(each[CONTENTS]) for each in saves]
        if saves and all(refused):
            fact = f"{where(saves[0].node)} saves {refused[0]} there"
            step = Step(saves[0].node, "the file is written here")
        elif use := as_models.get(load):
            fact = f"{where(use.node)} needs a whole module from it"
            step = Step(use.node, "the result is used as a module here")
        else:
            continue
        call = load.node
        edits = (
            build.add_argument(call, "weights_only=False") if isinstance(call, ir.Call) else None
        )
        yield Finding(
            call,
            f"`torch.load` reads only tensors and plain values, but {fact}",
            load,
            (step,),
            # It lets the file run code, so it is offered only for the program's own files.
            build.make_fix("trust the file", edits, safe=False) if saves else None,
        )


def _is_restricted(trace: Trace, load: Event) -> bool:
    if load["weights_only"] == TRUE:
        return True
    is_default = load["weights_only"] == NONE and load["pickle_module"] == NONE
    return is_default and survey(trace).version >= _DEFAULT_SINCE


def _refused(value: Value) -> str | None:
    """In words, the first thing in a checkpoint that cannot be loaded."""
    if isinstance(value, Items):
        return next(filter(None, map(_refused, value.values)), None)
    if len(found := members(value)) > 1:
        return next(filter(None, map(_refused, found)), None)
    if isinstance(value, Array):
        return "a NumPy scalar" if value.is_scalar else "a NumPy array"
    if is_module(value):
        return "a whole module"
    if isinstance(value, Instance):
        return f"an instance of `{value.class_name}`"
    if isinstance(value, (Class, Function)):
        return "a class or function"
    return "a path object" if is_path_object(value) else None

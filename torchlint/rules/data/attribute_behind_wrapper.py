from collections.abc import Iterator

from torchlint.domain.events import Event
from torchlint.domain.objects import Instance
from torchlint.domain.values import TRUE, Const, Predicate, Reason, Symbol, Value, kind_of
from torchlint.facts.callers import has_one_caller, is_same_for_all
from torchlint.facts.distributed.ranks import job_of, minds_ranks
from torchlint.facts.distributed.wrapping import is_unwrapped_otherwise
from torchlint.facts.trace import Trace
from torchlint.fixes import build
from torchlint.libraries.frameworks.engines import PREPARED
from torchlint.libraries.pytorch.wrappers import HIDDEN_ATTRIBUTE
from torchlint.rules.finding import Finding, Step
from torchlint.rules.rule import Severity, rule
from torchlint.rules.symptom import raises
from torchlint.syntax import ir

_NUMBERS = ("int", "float", "number")
_NO_ATTRIBUTE = "DataParallel' object has no attribute"


@rule(
    "TL611",
    "attribute-behind-wrapper",
    Severity.ERROR,
    on=(HIDDEN_ATTRIBUTE, f"{PREPARED}.__getattr__"),
    remedy="reach it through `.module`",
    symptom=raises(_NO_ATTRIBUTE),
)
def attribute_behind_wrapper(event: Event, trace: Trace) -> Iterator[Finding]:
    """An attribute of a model is read from the `DataParallel` that wraps it.

    `DataParallel` and `DistributedDataParallel` pass on only the call. The model's own layers,
    methods and settings are on `.module`. Accelerate's `prepare` wraps a model in the same way
    where there are several ranks, which is reported in a program that asks for its rank.

    ## Bad
    ```python
    import torch

    model = torch.nn.DataParallel(torch.nn.Linear(4, 2))
    print(model.in_features)
    ```

    ## Good
    ```python
    import torch

    model = torch.nn.DataParallel(torch.nn.Linear(4, 2))
    print(model.module.in_features)
    ```
    """
    node, wrapper = event.node, event.receiver
    is_tested = not all(map(_is_beside_the_point, event.guard))
    if not isinstance(node, ir.Attribute) or not isinstance(wrapper, Instance) or is_tested:
        return
    if is_unwrapped_otherwise(trace, node):
        return
    if not event.fault:
        if event["is_hidden"] == TRUE and minds_ranks(trace) and job_of(trace).runs(event.guard):
            yield Finding(
                node,
                f"with several ranks `{node.value.text}` is a `DistributedDataParallel`, "
                f"which has no `{node.name}`",
                event,
                (Step(wrapper.node, "the model is wrapped here"),),
                remedy="reach it through `accelerator.unwrap_model`",
                symptom=raises(_NO_ATTRIBUTE, "ranks"),
            )
    else:
        is_always = is_same_for_all(trace, event, node.value) or has_one_caller(trace, event)
        edits = None if wrapper.guard or not is_always else build.append(node.value, ".module")
        yield Finding(
            node,
            f"`{node.value.text}` is a `{wrapper.class_name}`, so `{node.name}` is on `.module`",
            event,
            (Step(wrapper.node, "the model is wrapped here"),),
            build.make_fix("go through `.module`", edits, safe=False),
        )


def _is_beside_the_point(test: Value) -> bool:
    """Any other condition may be a test of whether the model is wrapped."""
    if isinstance(test, Predicate):
        is_count = any(kind_of(each) in _NUMBERS for each in test.operands)
        return is_count or all(map(_is_beside_the_point, test.operands))
    is_option = isinstance(test, Symbol) and test.reason is Reason.OPTION
    return is_option or isinstance(test, Const) or kind_of(test) in _NUMBERS

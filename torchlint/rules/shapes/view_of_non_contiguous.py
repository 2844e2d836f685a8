from collections.abc import Iterator

from torchlint.domain.events import Event
from torchlint.domain.tensors import presumed
from torchlint.domain.values import NONE, Value
from torchlint.facts.provenance import origin
from torchlint.facts.trace import Trace
from torchlint.facts.variables import readers_of
from torchlint.fixes.build import make_fix, rename_attribute
from torchlint.libraries.pytorch.ops.views import NOT_CONTIGUOUS
from torchlint.rules.finding import Finding, Step
from torchlint.rules.rule import Severity, rule
from torchlint.rules.shapes.operands import method_of, operation_in, quoted
from torchlint.rules.symptom import raises
from torchlint.syntax import ir
from torchlint.syntax.ancestry import ancestors
from torchlint.syntax.names import names_in


@rule(
    "TL527",
    "view-of-non-contiguous",
    Severity.ERROR,
    on=NOT_CONTIGUOUS,
    remedy="use `reshape`, which copies when it has to",
    symptom=raises("view size is not compatible", "shape"),
)
def view_of_non_contiguous(event: Event, trace: Trace) -> Iterator[Finding]:
    """`view` merges dimensions that are apart in memory.

    `transpose`, `permute` and slices change the strides and move no element, and elementwise
    operations keep that layout. `view` never copies, so it raises, unless the dimensions involved
    happen to have size 1.

    ## Bad
    ```python
    import torch

    heads = torch.rand(2, 4, 10, 8)
    merged = heads.transpose(1, 2).view(2, 10, 32)
    ```

    ## Good
    ```python
    import torch

    heads = torch.rand(2, 4, 10, 8)
    merged = heads.transpose(1, 2).reshape(2, 10, 32)
    ```
    """
    cause, method = _cause(event.receiver), method_of(event)
    after = f" after {operation_in(cause)}" if cause else ""
    subject = quoted(event, trace, event.receiver)
    message = f"{subject} is not contiguous{after}, so `{event.name}` cannot merge its dimensions"
    steps = (Step(cause.node, "the layout in memory changes here"),) if cause else ()
    name = event.name.replace("view", "reshape")
    if _is_written_through(event.node, trace):
        remedy = "make the tensor contiguous first: a write through `reshape` would go to a copy"
        yield Finding(event.node, message, event, steps, remedy=remedy)
        return
    edits = rename_attribute(method, name) if method and not _has_keywords(event) else None
    fix = make_fix(f"use `{name}`", edits, safe=True)
    yield Finding(
        event.node, message, event, steps, fix, f"use `{name}`, which copies when it has to"
    )


def _is_written_through(view: ir.Node, trace: Trace, *, follows: bool = True) -> bool:
    """The run ends its knowledge at the fault, so this reads the code."""
    for parent in ancestors(trace.module, view):
        match parent:
            case ir.Attribute(name=name) if name.endswith("_"):
                return True
            case ir.Argument(keyword=keyword):
                call = ancestors(trace.module, parent)[0]
                is_first = isinstance(call, ir.Call) and call.arguments[0] is parent
                callee = names_in(trace.module).called(call) or ""
                return keyword == "out" or (is_first and callee.endswith("_"))
            case ir.Return() if follows:
                calls = (
                    e.node for e in trace.regions if e.function and e.function.node.contains(view)
                )
                return any(_is_written_through(each, trace, follows=False) for each in calls)
            case ir.AugmentedAssign(target=target):
                return target is view
            case ir.Assign(targets=targets) if view in targets:
                return True
            case ir.Assign(targets=[ir.Name() as variable]) if follows:
                reads = (e for e in readers_of(trace.module, variable) if e.start > parent.end)
                return any(_is_written_through(each, trace, follows=False) for each in reads)
            case ir.Subscript(value=whole) if whole is view:
                view = parent
            case _:
                return False
    return False


def _has_keywords(event: Event) -> bool:
    return bool(event.passed and event.passed.keywords)


def _cause(value: Value) -> Event | None:
    """The first of the operations whose results were out of order."""
    cause = None
    while (like := presumed(value)) and like.order and like.origin:
        cause = like.origin
        earlier = (each for each in cause.inputs if (was := presumed(each)) and was.order)
        value = next(earlier, NONE)
    return cause or origin(value)  # an expansion leaves no order

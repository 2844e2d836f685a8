from collections.abc import Iterator

from torchlint.domain.events import Event
from torchlint.domain.values import Value, as_number
from torchlint.facts.provenance import origin, upstream
from torchlint.facts.trace import Trace, identity
from torchlint.rules.autograd.numerics import is_differentiated, is_square_root, is_tiny
from torchlint.rules.autograd.terms import SCALINGS, SUMS
from torchlint.rules.autograd.wording import operation
from torchlint.rules.finding import Finding, Step
from torchlint.rules.rule import Severity, rule
from torchlint.rules.symptom import shows

_COMPARISONS = frozenset({"gt", "ge", "lt", "le", "eq", "ne"})
_LOGARITHMS = frozenset({"log", "log2", "log10", "rsqrt", "reciprocal"})
# Each masking operation, with the names of its mask and of the values that it chooses from.
_MASKINGS = {
    "torch.where": ("condition", "input", "other"),
    "torch.masked_fill": ("mask", "input"),
    "torch.Tensor.__setitem__": ("index", "input"),
}


@rule(
    "TL251",
    "nan-masked-too-late",
    Severity.WARNING,
    on=_MASKINGS,
    remedy="make the argument safe first, with `clamp` or a `where` of its own",
    symptom=shows("nan_gradient"),
)
def guarded_too_late(event: Event, trace: Trace) -> Iterator[Finding]:
    """`where` or a mask hides an infinite value, but not its gradient.

    Both branches are computed and differentiated. The one that is not chosen gets a gradient of
    zero, and zero times an infinite slope is NaN.

    ## Bad
    ```python
    import torch

    x = torch.tensor([0.0, 2.0], requires_grad=True)
    torch.where(x > 0, x.log(), 0.0).sum().backward()
    ```

    ## Good
    ```python
    import torch

    x = torch.tensor([0.0, 2.0], requires_grad=True)
    torch.where(x > 0, x.clamp(min=1e-12).log(), 0.0).sum().backward()
    ```
    """
    mask, *branches = (event.args.get(name, event.result) for name in _MASKINGS[event.op])
    tested = _compared_with_zero(mask)
    for branch in branches if tested else ():
        for made in map(origin, upstream(branch, _is_arithmetic)):
            argument = made and _singular_argument(made)
            if (
                made
                and argument
                and identity(argument) is tested
                and is_differentiated(trace, made)
            ):
                message = f"{operation(made)} also runs on the masked zeros, whose gradient is NaN"
                steps = (Step(event.node, "the mask hides only the values"),)
                yield Finding(made.node, message, made, steps)
                return


def _compared_with_zero(mask: Value) -> Value | None:
    test = origin(mask)
    if test and test.name in ("isinf", "isnan", "isfinite"):
        made = map(origin, upstream(test.receiver, _is_arithmetic))
        return next((identity(v) for e in made if e and (v := _singular_argument(e))), None)
    if test is None or test.name not in _COMPARISONS or len(test.args) < 2:
        return None
    value, bound = list(test.args.values())[:2]
    size = origin(value)
    value = size.receiver if size and size.name == "abs" else value
    return identity(value) if as_number(bound) == 0 or is_tiny(bound) else None


def _is_arithmetic(value: Value) -> bool:
    made = origin(value)
    return made is not None and made.name in SUMS | SCALINGS


def _singular_argument(event: Event) -> Value | None:
    """The argument at whose zero the slope is infinite."""
    if event.name in _LOGARITHMS or is_square_root(event):
        return event.receiver
    return list(event.args.values())[1] if event.name == "div" else None

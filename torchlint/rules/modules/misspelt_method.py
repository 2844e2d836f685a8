from collections.abc import Iterator
from difflib import SequenceMatcher

from torchlint.domain.values import Api, Class
from torchlint.facts.bindings import is_looked_up
from torchlint.facts.trace import Trace
from torchlint.fixes import build
from torchlint.libraries.pytorch.nn.module import MODULE
from torchlint.rules.finding import Finding
from torchlint.rules.modules.instances import as_module, header
from torchlint.rules.rule import Severity, file_rule
from torchlint.rules.symptom import raises_later
from torchlint.syntax import ir
from torchlint.syntax.names import names_in

_SIMILAR = 0.8
_ENTRANCES = frozenset({"forward", "__call__"})


@file_rule(
    "TL424",
    "misspelt-method",
    Severity.ERROR,
    remedy="correct the name, or the indentation",
    symptom=raises_later("NotImplementedError|has no len|empty parameter list|__init__"),
)
def misspelt_method(trace: Trace) -> Iterator[Finding]:
    """A module's `forward` or `__init__` is misspelt, or `forward` is wrongly indented.

    Python sees no mistake in either. The module then has no `forward`, or has no layers.

    ## Bad
    ```python
    from torch import nn

    class Doubler(nn.Module):
        def foward(self, x):
            return x * 2
    ```

    ## Good
    ```python
    from torch import nn

    class Doubler(nn.Module):
        def forward(self, x):
            return x * 2
    ```
    """
    names = names_in(trace.module)
    for cls in names.classes:
        is_direct = [names.dotted(each.value) for each in cls.bases] == [MODULE]
        if not is_direct and not (misspelt_forward(cls) and _inherits_no_forward(trace, cls)):
            continue
        forward = misspelt_forward(cls)
        if outside := _forward_after(trace.module, cls):
            message = f"`forward` is not indented into `{cls.name}`, which so has none"
            yield Finding(header(outside), message)
        elif forward and forward.name == "forward":
            message = f"`forward` is indented into another method, so `{cls.name}` has none"
            yield Finding(header(forward), message)
        elif forward and not _is_called(trace, forward):
            yield _finding(trace, cls, forward, "forward")
        if is_direct and (constructor := _misspelt_init(cls)):
            yield _finding(trace, cls, constructor, "__init__")


def _inherits_no_forward(trace: Trace, definition: ir.Class) -> bool:
    """Whether it is a module whose bases have no `forward`, or one that only raises."""
    classes = (module.cls for each in trace.regions if (module := as_module(each.receiver)))
    cls = next((e for e in classes if isinstance(e, Class) and e.node is definition), None)
    if cls is None:
        return False
    bases = [each for each in cls.lineage if isinstance(each, Class)]
    inherited = (_methods(each.node).get(name) for each in bases for name in _ENTRANCES)
    return [each for each in cls.lineage if each not in bases] == [Api(MODULE)] and all(
        each is None or isinstance(each.body[-1], ir.Raise) for each in inherited
    )


def _finding(trace: Trace, cls: ir.Class, found: ir.Function, meant: str) -> Finding:
    span = header(found)
    edits = build.splice(span, span.end - len(found.name), span.end, meant)
    fix = build.make_fix(f"rename to `{meant}`", edits, safe=False)
    message = f"`{cls.name}` has `{found.name}` but no `{meant}`"
    symptom = (
        raises_later("has no attribute|empty parameter list|__init__")
        if meant == "__init__"
        else None
    )
    return Finding(span, message, fix=None if _is_called(trace, found) else fix, symptom=symptom)


def _is_called(trace: Trace, method: ir.Function) -> bool:
    return is_looked_up(trace.module, method.name)


def _methods(cls: ir.Class) -> dict[str, ir.Function]:
    return {each.name: each for each in cls.body if isinstance(each, ir.Function)}


def _resembles(name: str, meant: str) -> bool:
    """A slip of the keys, and not a longer name such as `_forward` or `forward_once`."""
    is_similar = SequenceMatcher(None, name.lower(), meant).ratio() >= _SIMILAR
    return name == f"__{meant}__" or (is_similar and meant not in name)


def misspelt_forward(cls: ir.Class) -> ir.Function | None:
    """What was meant for the `forward` of a class that has none."""
    methods = _methods(cls)
    if methods.keys() & _ENTRANCES:
        return None
    nested = (each for method in methods.values() for each in method.body)
    for each in nested:
        if isinstance(each, ir.Function) and each.name == "forward":
            is_method = [parameter.name for parameter in each.parameters[:1]] == ["self"]
            is_used = any(isinstance(n, ir.Name) and n.name == "forward" for n in ir.walk(cls))
            return each if is_method and not is_used else None
    return next((each for name, each in methods.items() if _resembles(name, "forward")), None)


def _forward_after(module: ir.Module, cls: ir.Class) -> ir.Function | None:
    later = module.body[module.body.index(cls) + 1 :] if cls in module.body else []
    match later[:1]:
        case [ir.Function(name="forward", parameters=[ir.Parameter(name="self"), *_]) as found]:
            is_used = any(isinstance(e, ir.Name) and e.name == "forward" for e in ir.walk(module))
            return None if is_used or "forward" in _methods(cls) else found
    return None


def _misspelt_init(cls: ir.Class) -> ir.Function | None:
    methods = _methods(cls)
    if "__init__" in methods:
        return None
    calling_super = (each for each in methods.values() if "super" in each.mentions)
    return next((each for each in calling_super if _is_like_init(each.name)), None)


def _is_like_init(name: str) -> bool:
    return name.strip("_").lower() == "init" or _resembles(name, "__init__")

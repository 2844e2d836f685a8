"""Fixes for datasets and their loaders."""

from torchlint.domain.events import Event
from torchlint.domain.join import members
from torchlint.domain.objects import Class
from torchlint.domain.values import Const
from torchlint.facts.bindings import is_looked_up
from torchlint.facts.callers import has_one_caller, is_in_script, is_same_for_all, may_be_caught
from torchlint.facts.data.datasets import methods_of
from torchlint.facts.trace import Trace
from torchlint.fixes import build
from torchlint.fixes.edit import Fix
from torchlint.syntax import ir
from torchlint.syntax.names import root_name


def drop_conflicts(trace: Trace, event: Event, cause: str, conflicts: list[str]) -> Fix | None:
    call, sampler = event.node, event.given.get(cause)
    if not isinstance(call, ir.Call) or not set(conflicts).isdisjoint(("sampler", "batch_sampler")):
        return None
    arguments = [argument for name in conflicts if (argument := call.keyword(name))]
    if len(arguments) < len(conflicts):
        return None
    # A caller may also pass None, and the loader then needs its other options.
    is_always = is_same_for_all(trace, event, sampler)
    is_optional = any(isinstance(each, Const) for each in members(event[cause]))
    is_testable = cause == "sampler" and sampler is not None and root_name(sampler) is not None
    is_removable = is_always or (not is_testable and has_one_caller(trace, event))
    if isinstance(arguments[0].value, ir.Literal) and is_removable and not is_optional:
        edits = build.remove_argument(call, *arguments)
        return build.make_fix(
            f"remove `{conflicts[0]}`", edits, safe=is_always and cause == "sampler"
        )
    if sampler is None or not is_testable:
        return None
    old, test = arguments[0].value, f"{sampler.text} is None"
    text = test if isinstance(old, ir.Literal) else f"{build.operand(old, 'and')} and {test}"
    is_safe = not may_be_caught(trace, event)
    return build.make_fix("shuffle only without a sampler", build.replace(old, text), safe=is_safe)


def respell_method(trace: Trace, event: Event, classes: list[Class], name: str) -> Fix | None:
    """`_len_` and `__get_item__` were meant to be the special method."""
    letters = name.strip("_")
    for method in methods_of(classes):
        is_near = method.name.replace("_", "").lower() in (letters, f"{letters}gth")
        if (
            is_near
            and method.source is trace.module.source
            and not method.decorators
            and len(method.parameters) == 1 + (name == "__getitem__")
            and not is_looked_up(trace.module, method.name)
        ):
            start = method.source.text.index(
                method.name, method.source.text.index("def", method.start) + 3
            )
            edits = build.splice(method, start, start + len(method.name), name)
            # Other files may call a method with an ordinary name, such as `length`.
            is_slip = method.name[0] == method.name[-1] == "_"
            is_proven = is_slip and is_in_script(trace, event)
            return build.make_fix(f"rename `{method.name}` to `{name}`", edits, safe=is_proven)
    return None

"""Fixes for the methods of a module's class."""

from torchlint.domain.values import Api
from torchlint.facts.bindings import binds
from torchlint.facts.modules.constructors import is_started_by_subclass, skips_module, surely_raises
from torchlint.facts.modules.definitions import lost_result
from torchlint.facts.modules.instances import Method
from torchlint.facts.trace import Trace
from torchlint.fixes import build
from torchlint.fixes.edit import Fix
from torchlint.fixes.placing import add_before
from torchlint.libraries.pytorch.nn.module import MODULE
from torchlint.syntax import ir


def add_return(trace: Trace, function: ir.Function, *, is_crash: bool) -> Fix | None:
    if function.source is not trace.module.source:
        return None
    last = function.body[-1]
    if name := lost_result(function):
        if isinstance(last, ir.If) and not _is_always_set(function, name.name):
            return None
        edits = build.insert_after(trace.module, last, f"return {name.name}")
        return build.make_fix(
            f"return `{name.name}`", edits, safe=is_crash and isinstance(last, ir.Assign)
        )
    if isinstance(last, ir.Expression) and isinstance(last.value, ir.Call):
        return build.make_fix("return it", build.insert(last, last.start, "return "), safe=False)
    return None


def _is_always_set(function: ir.Function, name: str) -> bool:
    def sets(statement: ir.Node) -> bool:
        if isinstance(statement, ir.If):
            return any(map(sets, statement.body)) and any(map(sets, statement.otherwise))
        return binds(statement, name)

    return any(each.name == name for each in function.parameters) or any(map(sets, function.body))


def add_super_init(trace: Trace, culprit: Method) -> Fix | None:
    function, body = culprit.region.function, culprit.definition.body
    if not (function and function.owner) or function.owner.lineage != (Api(MODULE),):
        return None  # another base class may want arguments
    first = next((each for each in body if not _is_docstring(each)), None)
    if first is None or first.source is not trace.module.source:
        return None
    if skips_module(trace, culprit.definition) or is_started_by_subclass(trace, culprit):
        return None
    edits = add_before(trace.module, first, "super().__init__()")
    return build.make_fix("call `super().__init__()`", edits, safe=surely_raises(trace, culprit))


def _is_docstring(statement: ir.Node) -> bool:
    return isinstance(statement, ir.Expression) and isinstance(statement.value, ir.Literal)

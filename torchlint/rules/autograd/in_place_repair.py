"""Fixes that make a new tensor in place of changing one that the backward pass needs."""

from torchlint.domain.events import Event
from torchlint.facts.bindings import binds, is_local, reads_of
from torchlint.facts.callers import is_in_script
from torchlint.facts.provenance import origin
from torchlint.facts.trace import MUTATION, Trace
from torchlint.fixes.build import insert, make_fix, rename_attribute, replace
from torchlint.fixes.edit import Fix
from torchlint.libraries.pytorch.autograd import BACKWARD
from torchlint.rules.autograd.statements import is_rebindable, out_of_place
from torchlint.rules.autograd.updates import in_same_run
from torchlint.syntax import ir
from torchlint.syntax.ancestry import statement_of


def repair(trace: Trace, change: Event, node: ir.Node) -> Fix | None:
    """`node` is the operation, or the constructor of its layer."""
    if not isinstance(node, ir.Call):
        return make_fix("make a new tensor", out_of_place(change), safe=False)
    flags = [
        each.value
        for each in node.arguments
        if each.keyword == "inplace" or (change.layer and each.value.text == "True")
    ]
    if len(flags) == 1:
        return _turn_off(trace, change, node, flags[0])
    callee = node.callee
    if not isinstance(callee, ir.Attribute) or callee.name != f"{change.name}_":
        return None
    if change.op.startswith("torch.Tensor.") or not is_rebindable(change):
        return None
    renamed, changed = rename_attribute(callee, change.name), callee.value
    if not change.dropped:
        return make_fix(f"use `{change.name}`", renamed, safe=False)
    is_variable = isinstance(changed, ir.Name) and is_local(trace.module, changed)
    if is_variable and change.given.get("input") is changed:
        assigned = insert(node, node.start, f"{changed.text} = ")
        return make_fix(f"use `{change.name}`", assigned, renamed, safe=False)
    return None


def _turn_off(trace: Trace, change: Event, node: ir.Call, flag: ir.Node) -> Fix | None:
    """The flag holds for each use of a layer, and some may count on the change."""
    runs = [each for each in trace.find(MUTATION) if (each.layer or each).node is node]
    if any(each.dropped for each in runs):
        return None
    passes = in_same_run(trace, change, BACKWARD)
    is_crash = bool(passes) and all(is_in_script(trace, each) for each in (change, *passes))
    is_unseen = all(_has_no_other_name(trace, each) for each in runs)
    is_proven = is_crash and is_unseen and isinstance(flag, ir.Literal)
    return make_fix("turn `inplace` off", replace(flag, "False"), safe=is_proven)


def _has_no_other_name(trace: Trace, change: Event) -> bool:
    """Whether the changed tensor is fresh, and only the result leads to it afterwards."""
    target, written = change.mutates, change.given.get("input")
    made = origin(target) if target and not target.base else None
    if target is None or made is None or made.mutates or made.region is not change.region:
        return False
    if made.node is (written or change.node):  # an operand, or the layer before in a `Sequential`
        return True
    found = statement_of(trace.module, change.node)
    if not isinstance(written, ir.Name) or found is None:
        return False
    statement, block = found
    match block[: block.index(statement)][-1:]:
        case [ir.Assign(targets=[ir.Name(name=written.name)], value=made.node)]:
            is_last = isinstance(statement, ir.Return) or binds(statement, written.name)
            reads = filter(statement.contains, reads_of(trace.module, written))
            return is_last and list(reads) == [written]
    return False

"""Fixes for a tensor that must not be changed in place."""

import textwrap

from torchlint.domain.events import Event
from torchlint.domain.tensors import Tensor
from torchlint.facts.autograd.leaves import applies_gradient
from torchlint.facts.bindings import binder_of, binds, is_local, reads_of
from torchlint.facts.callers import is_in_script, is_same_for_all
from torchlint.facts.graph import carries_graph
from torchlint.facts.order import in_same_run
from torchlint.facts.provenance import origin, subject_node
from torchlint.facts.trace import MUTATION, Trace
from torchlint.facts.training.updates import identities, steps_in
from torchlint.facts.variables import rebinding_is_seen
from torchlint.fixes.build import (
    Edits,
    indent_of,
    insert,
    make_fix,
    operand,
    rename_attribute,
    replace,
)
from torchlint.fixes.edit import Fix
from torchlint.fixes.imports import spell
from torchlint.fixes.placing import dedented
from torchlint.libraries.pytorch.autograd import BACKWARD
from torchlint.syntax import ir
from torchlint.syntax.ancestry import ancestors, statement_of
from torchlint.syntax.names import names_in, root_name


def is_rebindable(change: Event) -> bool:
    """Whether a new tensor can take the place of one that is changed. A weight or a view cannot."""
    target = change.mutates
    if target is None or target.is_parameter or target.base:
        return False
    return change.grad_enabled is not False


def must_keep_input(trace: Trace, event: Event) -> bool:
    """Whether a function, or the layer made here, gets a tensor that autograd needs unchanged."""
    runs = (each for each in trace.events if (each.layer or each).node is event.node)
    given = [each.receiver for each in runs if each.grad_enabled is not False]
    tensors = [each for each in given if isinstance(each, Tensor)]
    if any(whole.is_leaf and whole.requires_grad for whole in (e.base or e for e in tensors)):
        return True
    others = (each for each in trace.events if (each.layer or each).node is not event.node)
    saved = {tensor.storage for each in others for tensor in each.saves}
    return any(each.storage in saved for each in tensors)


def _is_needed_as_leaf(trace: Trace, change: Event, target: ir.Node) -> bool:
    """A computed tensor gets no `grad`, and an optimizer would keep the old one."""
    if change.mutates is None or not change.mutates.is_leaf:
        return False
    users = (ancestors(trace.module, each)[0] for each in reads_of(trace.module, target))
    return any(isinstance(each, ir.Attribute) and each.name == "grad" for each in users) or any(
        change.mutates.identity in identities(each) for each in steps_in(trace)
    )


def _is_read_later(module: ir.Module, changed: ir.Node, call: ir.Node) -> bool:
    """Whether code would miss the change, since the result goes to another name or to none."""
    found = statement_of(module, call)
    if found is None or isinstance(found[0], ir.Return) or binds(found[0], changed.text):
        return False
    reads = (each for each in reads_of(module, changed) if each.text == changed.text)
    return any(
        each.start > call.end and binder_of(module, each) is binder_of(module, changed)
        for each in reads
    )


def out_of_place(trace: Trace, change: Event) -> Edits | None:
    """`x += y` as `x = x + y`."""
    node = change.node
    if not isinstance(node, ir.AugmentedAssign) or not root_name(node.target):
        return None
    if _is_needed_as_leaf(trace, change, node.target):
        return None
    if isinstance(node.target, ir.Name) and node.source is trace.module.source:
        is_declared = node.target.name in names_in(trace.module).scope_at(node).declared
        if not is_declared and not rebinding_is_seen(trace.module, node.target, node):
            return None  # the change is meant for whoever else holds the tensor
    target, value = node.target.text, operand(node.value, node.operator)
    text = f"{target} = {target} {node.operator} {value}"
    return replace(node, text) if is_rebindable(change) else None


def change_a_copy(trace: Trace, change: Event, node: ir.Node) -> Fix | None:
    """`node` is the operation, or the constructor of its layer."""
    if not isinstance(node, ir.Call):
        return make_fix("make a new tensor", out_of_place(trace, change), safe=False)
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
        is_missed = _is_read_later(trace.module, changed, node)
        return None if is_missed else make_fix(f"use `{change.name}`", renamed, safe=False)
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


def without_grad(event: Event, trace: Trace) -> Fix | None:
    found = statement_of(trace.module, event.node)
    spelling = spell(trace.module, event.node, "torch.no_grad") if found else None
    if not found or not spelling or not (text := dedented(statement := found[0])):
        return None
    is_all = event.node in (statement, *getattr(statement, "targets", ()))
    if not is_all and not (isinstance(statement, ir.Expression) and statement.value is event.node):
        return None  # the rest of the statement may need its graph
    indent = indent_of(statement) or ""
    body = textwrap.indent(text, indent + ("\t" if "\t" in indent else "    "))
    edits = replace(statement, f"with {spelling.text}():\n{body}")
    is_alone = not event.node.source.text[statement.end :].lstrip(" \t").startswith(";")
    title = "do it under `torch.no_grad()`"
    return (
        make_fix(title, edits, spelling.edits, safe=_is_proven(event, trace)) if is_alone else None
    )


def _is_proven(event: Event, trace: Trace) -> bool:
    """For another caller it may be no leaf, or be frozen and take in something that is trained."""
    is_constant = all(carries_graph(each) is False for each in event.inputs[1:])
    is_refused = event.fault is not None and is_same_for_all(trace, event, subject_node(event))
    operands = [node for _, node in event.passed.positional[1:]] if event.passed else []
    is_closed = is_constant and all(is_same_for_all(trace, event, each) for each in operands)
    return is_refused and (applies_gradient(event) or is_closed or not event.inputs[1:])

"""Fixes for saving and loading weights."""

from torchlint.domain.events import Event
from torchlint.domain.objects import Instance
from torchlint.facts.callers import is_same_for_all, may_be_caught
from torchlint.facts.control import always_with
from torchlint.facts.data.prefixes import INNER_MODULES, prefix_of
from torchlint.facts.data.saved_files import (
    loaded_by,
    may_hold_objects,
    saves_under,
    taken_by,
    uses_as_module,
)
from torchlint.facts.trace import Trace
from torchlint.fixes import build
from torchlint.fixes.edit import Fix
from torchlint.fixes.imports import spell
from torchlint.libraries.pytorch.checkpoints import CONTENTS, LOAD, LOAD_STATE_DICT
from torchlint.syntax import ir


def keep_the_model(
    trace: Trace, rebinding: ir.Assign | None, load: Event, use: Event | None
) -> Fix | None:
    """Another class may have a `load_state_dict` that does return a model."""
    if rebinding is None or rebinding.end != load.node.end:
        return None
    is_crash = use is not None and always_with(load, use) and not may_be_caught(trace, use)
    is_proven = (
        is_crash
        and load.op == LOAD_STATE_DICT
        and is_same_for_all(trace, load, load.given.get("self"))
    )
    edits = build.splice(rebinding, rebinding.start, load.node.start, "")
    return build.make_fix("drop the assignment", edits, safe=is_proven)


def read_the_file(trace: Trace, event: Event, node: ir.Node | None) -> Fix | None:
    spelling = (
        spell(trace.module, node, LOAD) if node and node.source is trace.module.source else None
    )
    if node is None or spelling is None:
        return None
    edits = build.wrap(node, f"{spelling.text}(", ")")
    # An object of another class may take a path, and a file of another program may hold anything.
    is_refused = event.op == LOAD_STATE_DICT and isinstance(event.receiver, Instance)
    is_always = all(is_same_for_all(trace, event, each) for each in (node, event.given.get("self")))
    saved = (
        [each[CONTENTS] for each in saves_under(trace, event["state_dict"], node)]
        if is_refused
        else []
    )
    if not all(map(taken_by, saved)):
        return None
    is_proven = is_always and bool(saved)
    return build.make_fix("read the file with `torch.load`", spelling.edits, edits, safe=is_proven)


def restrict_to_weights(trace: Trace, load: ir.Call) -> Fix | None:
    """Never safe: the environment and patches of `torch.load` change only the default."""
    models = (loaded_by(value) for _, value in uses_as_module(trace, moves=False))
    if may_hold_objects(trace, load) or any(each and each.node is load for each in models):
        return None
    edits = build.add_argument(load, "weights_only=True")
    return build.make_fix("pass `weights_only=True`", edits, safe=False)


def reach_inner_module(trace: Trace, event: Event, prefix: str) -> Fix | None:
    node = event.given.get("self")
    always = [each for each in trace.find(event.op) if each.node is event.node]
    if node is None or any(prefix_of(trace, each) != prefix for each in always):
        return None
    return build.make_fix(
        f"use `{INNER_MODULES[prefix]}`", build.append(node, INNER_MODULES[prefix]), safe=False
    )

"""Uses of what the project's release of a framework no longer has, or now needs."""

from collections.abc import Iterator
from itertools import takewhile

from torchlint.domain.library import LIBRARY
from torchlint.domain.objects import Class, Function
from torchlint.domain.values import Api
from torchlint.facts.trace import Trace, once
from torchlint.facts.versions.guards import is_guarded
from torchlint.libraries.frameworks.hooks import own_member
from torchlint.libraries.frameworks.versions import SAME_KEYWORDS, Change, changes
from torchlint.syntax import ir
from torchlint.syntax.names import names_in

_PACKAGES = frozenset({"lightning", "pytorch_lightning", "transformers", "accelerate", "peft"})


def _canonical(dotted: str) -> str:
    name = ""
    for part in dotted.split("."):
        found = LIBRARY.resolve(f"{name}.{part}" if name else part)
        name = found.name if isinstance(found, Api) else dotted
    return name


def _in_force(trace: Trace, kind: str, owner: str, name: str) -> Change | None:
    change = changes().get((kind, SAME_KEYWORDS.get(owner, owner), name))
    return change if change and change.release <= trace.release_of(change.package) else None


def removed_keywords(trace: Trace) -> Iterator[tuple[ir.Node, Change]]:
    """Each at its argument, or at the call where a dict brings it."""
    for node, dotted, call in names_in(trace.module).references if _uses_any(trace) else ():
        owner = _canonical(dotted)
        for argument in call.arguments if call else ():
            change = _in_force(trace, "keyword", owner, argument.keyword or "")
            if change and not is_guarded(trace.module, node):
                yield argument, change
        if call and any(each.star == "**" for each in call.arguments):
            unpacked = _unpacked_keywords(trace, call)
            found = filter(None, (_in_force(trace, "keyword", owner, each) for each in unpacked))
            yield from () if is_guarded(trace.module, node) else ((call, each) for each in found)


def _unpacked_keywords(trace: Trace, call: ir.Call) -> list[str]:
    """Those that it gets on every path."""
    events = (each for each in trace.at(call) if each.passed and not each.passed.open)
    names = [set(each.passed.keywords) for each in events if each.passed]
    written = {each.keyword for each in call.arguments}
    return sorted(set.intersection(*names) - written) if names else []


def removed_names(trace: Trace) -> Iterator[tuple[ir.Node, Change]]:
    if not _uses_any(trace):
        return
    names = names_in(trace.module)
    imported = [(each.alias, each.dotted) for each in names.imports]
    spelt = [(e.node, e.dotted) for e in names.references if isinstance(e.node, ir.Attribute)]
    for node, dotted in (*imported, *spelt):
        package, _, name = dotted.replace(".optimization", "").partition(".")
        change = _in_force(trace, "name", package, name)
        if change and not is_guarded(trace.module, node):
            yield node, change


def _uses_any(trace: Trace) -> bool:
    return not _PACKAGES.isdisjoint(trace.module.packages)


@once
def _methods(trace: Trace) -> list[tuple[Class, ir.Function]]:
    classes = (each for each in trace.classes if any(isinstance(b, Api) for b in each.lineage))
    found = {
        member.node: cls
        for cls in classes
        for owner in (cls, *takewhile(lambda each: isinstance(each, Class), cls.lineage))
        for name, member in (owner.slots.items() if isinstance(owner, Class) else ())
        if isinstance(member, Function) and own_member(cls, name) is member
    }
    return [(cls, node) for node, cls in found.items() if node.source is trace.module.source]


def removed_hooks(trace: Trace) -> Iterator[tuple[ir.Function, Change]]:
    """One that the project calls itself is a plain method, unless Lightning refuses its name."""
    for cls, method in _methods(trace):
        base = Api("lightning.LightningModule")
        change = _in_force(trace, "hook", base.name, method.name) if base in cls.lineage else None
        is_called = (
            any(_calls(each, method.name) for each in trace.files.values()) if change else False
        )
        if change and (is_refused(change) or not is_called):
            yield method, change


def is_refused(hook: Change) -> bool:
    return hook.name.endswith("_epoch_end") and not hook.name.startswith("on_")


def _calls(module: ir.Module, name: str) -> bool:
    nodes = ir.walk(module) if name in module.mentions else ()
    return any(isinstance(each, ir.Attribute) and each.name == name for each in nodes)


def outdated_overrides(trace: Trace) -> Iterator[tuple[ir.Function, Change]]:
    """The trainer passes `compute_loss` its new argument by name, and the others by position."""
    base = Api("transformers.Trainer")
    for cls, method in _methods(trace):
        owner = f"{base.name}.{method.name}"
        added = (name for kind, of, name in changes() if (kind, of) == ("parameter", owner))
        for name in added if base in cls.lineage and not method.decorators else ():
            change = _in_force(trace, "parameter", owner, name)
            if change and not _takes(method, name) and not _is_bypassed(cls, method):
                yield method, change


def _takes(method: ir.Function, name: str) -> bool:
    kinds = [each.kind for each in method.parameters]
    if method.name == "compute_loss":
        return "**" in kinds or any(each.name == name for each in method.parameters)
    return "*" in kinds or kinds.count("positional") > (2 if method.name == "log" else 3)


def _is_bypassed(cls: Class, method: ir.Function) -> bool:
    """Whether the class has its own version of what would call the method."""
    callers = (
        "train",
        "_inner_training_loop",
        *(("training_step",) * (method.name == "compute_loss")),
    )
    return any(
        isinstance(e, Class) and name in e.slots for e in (cls, *cls.lineage) for name in callers
    )

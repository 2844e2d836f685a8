"""Replacing a module's parts by their names."""

from torchlint.domain.join import blur, inexact, replacement
from torchlint.domain.library import LIBRARY, Call
from torchlint.domain.objects import Instance
from torchlint.domain.slots import CONTENT
from torchlint.domain.values import ALWAYS, NONE, Cell, Value, content
from torchlint.libraries.pytorch.nn.module import MODULE, is_module, modules


def _loosen_members(call: Call, module: Cell, new: Value) -> None:
    if CONTENT in module.slots:
        call.store.write(module, CONTENT, inexact((*content(module).values, new)))


@LIBRARY.row(f"{MODULE}.set_submodule", "self, target, module")
def _set_submodule(call: Call) -> Value:
    """Each part that the path may end at becomes unknown."""
    last = (call.text("target") or "").rpartition(".")[2]
    for module in modules(call.owner):
        for name, old in list(module.slots.items()):
            if is_module(old) and last in ("", name):
                call.store.write(module, name, replacement(old, name))
        _loosen_members(call, module, call["module"])
    return NONE


@LIBRARY.row(f"{MODULE}.get_submodule", "self, target")
def _get_submodule(call: Call) -> Value:
    """It may be any part, so a write to it may change any."""
    parts = (*modules(call.owner), call.unknown("module"))
    found = call.receiver
    for name in (call.text("target") or "?").split("."):
        found = found.slots.get(name, NONE) if isinstance(found, Instance) else NONE
    if isinstance(found, Instance):
        return found
    return blur(tuple((ALWAYS, each) for each in parts))


@LIBRARY.row(f"{MODULE}._parameters {MODULE}._buffers", "self", is_property=True)
def _registry(call: Call) -> Value:
    """A write to one of these dicts sets the attribute of that name."""
    return call.invoke("vars", call.receiver)


@LIBRARY.row(f"{MODULE}._modules", "self", is_property=True)
def _children_by_name(call: Call) -> Value:
    _loosen_members(call, call.owner, call.unknown("module"))
    return _registry(call)

"""Compiling, scripting and exporting."""

from torchlint.domain.library import LIBRARY, Call
from torchlint.domain.objects import Arguments, Passed
from torchlint.domain.values import FALSE, NONE, Api, Value, items_of
from torchlint.libraries.pytorch.nn.module import MODULE
from torchlint.libraries.pytorch.placement import EXPORTING
from torchlint.libraries.stdlib.decorators import transparent

COMPILE, EXPORT = "torch.compile", "torch.export.export"


def _compile(call: Call) -> Value:
    """The result shares its parameters and its mode with the original, so they count as one."""
    return call["model"] if "model" in call.event.given else transparent(call)


@LIBRARY.row(f"{MODULE}.compile", "self")
def _compile_in_place(call: Call) -> Value:
    call.host.call(Api(COMPILE), call.rest.after(Passed(call.receiver)), call.node)
    return NONE


@LIBRARY.row(EXPORT, "mod, args=(), kwargs=None")
def _export(call: Call) -> Value:
    """The module is traced on its examples, and left as it was."""
    examples = items_of(call["args"])
    if examples and examples.exact and call.is_none("kwargs"):
        with call.store.scratch():
            call.host.call(
                call["mod"], Arguments.of(*map(call.store.view, examples.values)), call.node
            )
    return call.unknown()


LIBRARY.add(COMPILE, "model, *, fullgraph=False, dynamic=None, disable=False", _compile)
for _name in ("torch.jit.script", "torch.nn.SyncBatchNorm.convert_sync_batchnorm"):
    LIBRARY.add(_name, "model", _compile)


@LIBRARY.row("torch.jit.is_scripting torch.compiler.is_exporting", "")
@LIBRARY.row(" ".join(EXPORTING), "")
def _is_capturing(call: Call) -> Value:
    """A model is sized as it runs eagerly."""
    return FALSE if call.store.is_exact else call.unknown("bool")

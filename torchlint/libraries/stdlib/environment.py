"""Environment variables. A user picks them, unless a launcher sets them."""

from torchlint.domain.library import LIBRARY, Call, Transfer
from torchlint.domain.values import FALSE, Api, Predicate, Reason, Symbol, Value

OF_THE_LAUNCHER: dict[str, Transfer] = {}


@LIBRARY.row("os.getenv os.environ.get", "name, default=None")
def _variable(call: Call) -> Value:
    name = call.text("name") or ""
    if name in OF_THE_LAUNCHER:
        return OF_THE_LAUNCHER[name](call)
    is_unset = call.store.is_exact and "default" in call.event.given
    return call["default"] if is_unset else Symbol(Reason.OPTION, name=name)


@LIBRARY.row("os.environ.__contains__", "name")
def _is_set(call: Call) -> Value:
    if call.text("name") in OF_THE_LAUNCHER:
        return call.store.has_ranks
    if call.store.is_exact:
        return FALSE
    return Predicate("contains", (Api("os.environ"), call["name"]))

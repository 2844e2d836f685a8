"""Match the arguments of a call with the table's signatures."""

from collections.abc import Iterator

from torchlint.facts.trace import Trace
from torchlint.facts.versions.uses import Use, survey
from torchlint.libraries.pytorch.versions.signature import Signature
from torchlint.libraries.pytorch.versions.status import CLASSES
from torchlint.libraries.pytorch.versions.table import Entry, lookup
from torchlint.syntax import ir

_ABSTRACT = frozenset({"torch.optim.Optimizer.step"})  # each subclass has its own signature


def signed_calls(trace: Trace) -> Iterator[tuple[Use, ir.Call, Entry]]:
    """Each call of something whose signature is known at the target version."""
    found = survey(trace)
    for name, uses in found.calls.items():
        entry = lookup(name)
        if not entry or name in found.names.patched or name in _ABSTRACT:
            continue
        if entry.exists(found.version) and entry.overloads(found.version):
            is_method = name.rpartition(".")[0] in CLASSES
            for use in uses:
                if use.call and (use.receiver or not is_method):
                    yield use, use.call, entry


def argument_for(use: Use, parameter: str) -> ir.Argument | None:
    """What the call passes for a parameter, by keyword or by position."""
    if use.call is None:
        return None
    if named := use.call.keyword(parameter):
        return named
    overloads = _overloads(use)
    for argument, name in zip(
        use.call.arguments, overloads[0].positional if overloads else (), strict=False
    ):
        if argument.keyword or argument.star:
            break
        if name == parameter:
            return argument
    return None


def is_absent(use: Use, parameter: str) -> bool:
    """Whether the call is known to leave a parameter out."""
    if use.call is None or argument_for(use, parameter):
        return False
    overloads = _overloads(use)
    by_position = not overloads or any(parameter in each.positional for each in overloads)
    return not any(each.star == "**" or (each.star and by_position) for each in use.call.arguments)


def _overloads(use: Use) -> tuple[Signature, ...]:
    """For a target older than the table, the oldest that are known."""
    entry = lookup(use.name)
    if not entry or not entry.history:
        return ()
    return entry.overloads(max(use.version, entry.history[0][0]))

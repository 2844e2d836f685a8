"""How a dotted name stands in a given version of torch."""

import difflib
from collections.abc import Iterable
from enum import Enum, auto
from functools import cache
from typing import NamedTuple

from torchlint.libraries.pytorch.target import Version
from torchlint.libraries.pytorch.versions.curated import (
    NOTES,
    NUMPY_METHODS,
    PLUGIN_DEVICES,
    note_on,
)
from torchlint.libraries.pytorch.versions.table import ALWAYS, Entry, lookup, members, newest

CLASSES = ("torch.Tensor", "torch.nn.Module", "torch.optim.Optimizer")  # listed with their methods
_ALL_BUT = 0.86
_FULLY_READ: Version = (1, 13)  # the stubs of older wheels leave out some native names


class Standing(Enum):
    REMOVED = auto()
    DEPRECATED = auto()  # it warns
    TOO_NEW = auto()
    UNKNOWN = auto()
    SUPERSEDED = auto()
    REMOVED_LATER = auto()


class Status(NamedTuple):
    standing: Standing
    name: str  # the part of the dotted name that is meant
    since: Version = ALWAYS  # ALWAYS where the release is unknown
    successor: str | None = None
    is_module: bool = False


@cache
def status_of(dotted: str, version: Version, *, as_module: bool = False) -> Status | None:
    """What is wrong with the name, or with the start of it. None if nothing is known to be."""
    parts = dotted.split(".")
    prefixes = [".".join(parts[: count + 1]) for count in range(len(parts))]
    if not as_module:
        for name in reversed(prefixes):
            if name in NOTES and not lookup(name) and (found := _by_note(name, version)):
                return found
    is_listed = False  # whether the table lists all members of the part before
    for name in prefixes:
        if f"{name}." in NOTES and (found := _by_note(f"{name}.", version)):
            return found._replace(name=name, is_module=True)
        module, member = lookup(f"{name}."), None if as_module else lookup(name)
        if module and module.exists(version):
            if not (member and member.exists(version)) or name != dotted:
                is_listed = module.kind == "namespace"
                continue
        elif name in CLASSES and not as_module:
            is_listed = name == "torch.Tensor"  # subclasses and users add to the other two
            continue
        if module and name != dotted and module.added_after(version):
            is_plugged_in = name.removeprefix("torch.") in PLUGIN_DEVICES and not as_module
            return None if is_plugged_in else _by_entry(module, version)
        if entry := member or module:
            return _by_entry(entry, version)
        if is_listed:
            return _unknown(name, version)
    return None


def status_of_call(dotted: str, version: Version) -> Status | None:
    """Like `status_of`, for a name that is called: `torch.fft` is a module today."""
    entry = lookup(dotted)
    if entry and not entry.exists(version) and entry.kind in ("native", "function"):
        return _by_entry(entry, version)
    return status_of(dotted, version)


@cache
def status_of_method(dotted: str, version: Version) -> Status | None:
    """Subclasses add methods, so a name is only unknown if it is all but one of the class's own."""
    owner, _, word = dotted.rpartition(".")
    if lookup(dotted) or dotted in NOTES:
        return status_of_call(dotted, version)
    if not (status := _unknown(dotted, version)):
        return None
    if owner == "torch.Tensor" and word in NUMPY_METHODS:
        return status._replace(successor=f"{owner}.{NUMPY_METHODS[word]}")
    if any(hasattr(each, word) for each in (dict, list, str)):
        return None  # no slip of the pen: the code expects a container here
    alike = (each for each in members(owner, version) if each[0] == word[0].lower())
    close = nearest(word, alike, _ALL_BUT)
    return status._replace(successor=f"{owner}.{close}") if close else None


def is_available(dotted: str, version: Version) -> bool:
    status = status_of(dotted, version)
    return not status or status.standing in (Standing.SUPERSEDED, Standing.REMOVED_LATER)


def nearest(word: str, candidates: Iterable[str], likeness: float = 0.8) -> str | None:
    """The candidate that `word` is most likely a misspelling of."""
    # Of two with one shape the later wins: `Dataloader` means the class, and not its module.
    ranked = sorted(candidates, key=lambda each: (each.islower() == word.islower(), -len(each)))
    by_shape = {_shape(each): each for each in ranked}
    swaps = (word[:at] + word[at + 1] + word[at] + word[at + 2 :] for at in range(len(word) - 1))
    close = [each for each in map(_shape, (word, *swaps)) if each in by_shape]
    close = close or difflib.get_close_matches(_shape(word), by_shape, n=1, cutoff=likeness)
    return by_shape[close[0]] if close else None


def _shape(word: str) -> str:
    """Case and inner underscores are what people misremember most."""
    return word.lower().replace("_", "") + "_" * word.endswith("_")


def _by_entry(entry: Entry, version: Version) -> Status | None:
    name, note = entry.name.removesuffix("."), note_on(entry.name)
    is_module = name != entry.name
    if not entry.exists(version):
        if added := entry.added_after(version):
            is_sure = entry.kind != "value" or version >= _FULLY_READ
            return Status(Standing.TOO_NEW, name, added, is_module=is_module) if is_sure else None
        removed = note.removed or entry.removed_by(version) or ALWAYS
        if version < removed:
            return None
        return Status(Standing.REMOVED, name, removed, note.successor, is_module)
    warns = entry.deprecated_since(version)
    if note.deprecated and note.deprecated <= version:
        warns = note.deprecated
    if warns:
        return Status(Standing.DEPRECATED, name, warns, note.successor)
    if note.superseded and note.successor and is_available(note.successor, version):
        return Status(Standing.SUPERSEDED, name, successor=note.successor)
    if not entry.exists(newest()) and not is_module:
        return Status(Standing.REMOVED_LATER, name, entry.lifetime[-1][1], note.successor)
    return None


def _by_note(name: str, version: Version) -> Status | None:
    note = NOTES[name]
    if note.removed and note.removed <= version:
        return Status(Standing.REMOVED, name, note.removed, note.successor)
    if note.deprecated and note.deprecated <= version:
        return Status(Standing.DEPRECATED, name, note.deprecated, note.successor)
    if note.superseded and note.successor and is_available(note.successor, version):
        return Status(Standing.SUPERSEDED, name, successor=note.successor)
    return None


def _unknown(name: str, version: Version) -> Status | None:
    owner, _, word = name.rpartition(".")
    if version > newest() or word.startswith("_") or PLUGIN_DEVICES.intersection(word.split("_")):
        return None
    if name in NOTES or f"{name}." in NOTES:  # it was there at the time
        return None
    if owner == "torch" and word[0].isupper() and lookup(f"torch.nn.{word}"):
        return Status(Standing.UNKNOWN, name, successor=f"torch.nn.{word}")
    close = nearest(word, members(owner, version))
    if close is None and version < _FULLY_READ:
        return None
    return Status(Standing.UNKNOWN, name, successor=close and f"{owner}.{close}")

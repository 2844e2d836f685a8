"""Merge the snapshots of all releases into the table's rows."""

import importlib
import re
import warnings
from dataclasses import dataclass
from itertools import groupby
from types import ModuleType

from scripts.api_table.snapshot import CLASSES, NAMESPACES, Fact

Version = tuple[int, int]
_DEFINED_IN_PYTHON = ("function", "class", "module", "namespace")
_FILLED_BY_THE_LIBRARY = ("torch", "torch.Tensor", "torch.autograd", "torch.distributed")
_IN_SOME_BUILDS = ("torch.GreenContext",)
_WITHOUT_STUBS = (1, 0)
_TENSOR_TYPE = re.compile(r"torch\.(BFloat16|Bool|Half)Tensor")  # long older than their stubs


@dataclass
class Release:
    version: Version
    facts: dict[str, Fact]
    native_words: set[str]

    @property
    def label(self) -> str:
        return "{}.{}".format(*self.version)


def installed_names() -> tuple[Version, set[str]]:
    """What the installed torch has. It makes some names at run time, and some only on Linux."""
    import torch

    owners: dict[str, object] = {"torch.Tensor": torch.Tensor}
    owners |= {name: importlib.import_module(name) for name in NAMESPACES}
    for name in CLASSES:
        module, _, attribute = name.rpartition(".")
        owners[name] = getattr(owners[module], attribute)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        names = {
            f"{owner}.{name}"
            for owner, value in owners.items()
            for name in dir(value)
            if not name.startswith("_") and not _is_submodule(value, owner, name)
        }
    major, minor = torch.__version__.split(".")[:2]
    return (int(major), int(minor)), names


def _is_submodule(owner: object, owner_name: str, name: str) -> bool:
    value = getattr(owner, name, None)
    return isinstance(value, ModuleType) and value.__name__ == f"{owner_name}.{name}"


def rows(releases: list[Release], installed: Version, seen_running: set[str]) -> list[str]:
    names = {name for release in releases for name in release.facts} | seen_running
    reference = next(each for each in releases if each.version == installed)
    unread = {name for name in seen_running if name not in reference.facts}
    phantoms = {name for name, fact in reference.facts.items() if is_phantom(name, fact.kind)}
    return sorted(_row(name, releases, name in unread) for name in names - phantoms)


def is_phantom(name: str, kind: str) -> bool:
    """`torch` seems to export all of the stub of `torch._C`, which also declares mere types."""
    import torch

    owner, _, word = name.rpartition(".")
    if owner != "torch" or kind not in ("value", "native") or name in _IN_SOME_BUILDS:
        return False
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return not hasattr(torch, word)  # `dir` leaves out what `__getattr__` serves


def _row(name: str, releases: list[Release], made_at_run_time: bool) -> str:
    facts = [release.facts.get(name) for release in releases]
    known = [fact for fact in facts if fact] or [Fact("value")]
    working = [fact for fact in known if not fact.raises] or known
    kind = working[-1].kind
    present = [bool(fact and not fact.raises) for fact in facts]
    if made_at_run_time or _TENSOR_TYPE.fullmatch(name):
        present = [True] * len(releases)
    elif any(present) and kind not in _DEFINED_IN_PYTHON:
        _fill_gaps(name, releases, present)
    deprecated = [bool(fact and fact.deprecated) for fact in facts]
    signatures, last = [], ""
    for release, fact, exists in zip(releases, facts, present, strict=True):
        signature = fact.signature if fact else ""
        if exists and signature != last:
            signatures.append(f"{release.label}{signature}")
            last = signature
    spans = _spans(releases, present), _spans(releases, deprecated)
    return "\t".join([name, kind, *spans, ";".join(signatures)]).rstrip()


def _fill_gaps(name: str, releases: list[Release], present: list[bool]) -> None:
    """Stubs lag behind the library, so a native name exists for as long as the library has it."""
    owner, _, word = name.rpartition(".")
    if owner not in _FILLED_BY_THE_LIBRARY:
        return
    first, last = present.index(True), len(present) - 1 - present[::-1].index(True)
    has_word = [word in release.native_words for release in releases]
    while first and (has_word[first - 1] or releases[first - 1].version == _WITHOUT_STUBS):
        first -= 1
    if not has_word[-1]:  # otherwise the word has some other use
        while has_word[last + 1 : last + 2] == [True] and name not in releases[last + 1].facts:
            last += 1
    present[first : last + 1] = [True] * (last + 1 - first)


def _spans(releases: list[Release], flags: list[bool]) -> str:
    """`1.4-2.0` means from 1.4 until 2.0, the first release without it."""
    changes = [next(group) for _, group in groupby(enumerate(flags), key=lambda each: each[1])]
    text = "".join(
        f",{releases[index].label}-" if flag else releases[index].label
        for index, flag in changes
        if flag or index
    )
    return text.removeprefix(",")

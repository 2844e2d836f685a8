"""Paths, as constants. What only the run knows, such as its folder, has a default."""

import os
import urllib.parse
from operator import attrgetter
from pathlib import PurePath

from torchlint.domain.library import LIBRARY, Call, Transfer
from torchlint.domain.values import NONE, PATH, Const, Symbol, Value, by_default
from torchlint.libraries.stdlib.exact import exactly, giving

_PROPERTIES = "parent name stem suffix parts"
_METHODS = "with_name with_suffix with_stem joinpath as_posix is_absolute"


def path_named(value: Value) -> PurePath | None:
    found = by_default(value)
    return PurePath(found.value) if found and isinstance(found.value, (str, PurePath)) else None


def _unknown_path(call: Call) -> Symbol:
    return call.unknown(PATH)


def _resolved(call: Call) -> Value:
    """A relative path stays one by default, and is looked for as any other."""
    given, known = by_default(call.receiver), path_named(call.receiver)
    is_text = call.event.op.startswith("os.")
    result = call.unknown("str" if is_text else PATH)
    if known:
        normal = os.path.normpath(known)
        result.default = Const(normal if is_text else PurePath(normal), call.node)
    is_certain = known and known.is_absolute() and given is call.receiver
    return result.default if is_certain and result.default else result


def _exists(call: Call) -> Value:
    """A run by the defaults finds the files that are there now."""
    path = path_named(call.receiver)
    if path and call.store.is_exact:
        return Const(call.host.project.find_file(path, call.host.script) is not None)
    return call.unknown("bool")


def _working_folder(kind: str, name: object) -> Transfer:
    def transfer(call: Call) -> Value:
        folder = call.unknown(kind)
        folder.default = Const(name)
        return folder

    return transfer


@LIBRARY.row("sys.path.append site.addsitedir", "path")
@LIBRARY.row("sys.path.insert", "index, path")
@LIBRARY.row("sys.path.extend", "paths")
def _add_folders(call: Call) -> Value:
    listed = call.iterate(call["paths"]).values if "paths" in call.event.args else [call["path"]]
    is_first = call.event.args.get("index") == Const(0)
    for folder in filter(None, map(path_named, listed)):
        call.host.project.add_folder(folder, call.host.script, is_first=is_first)
    return NONE


LIBRARY.add("pathlib.Path pathlib.PurePath", "", exactly(PurePath, _unknown_path))
for _name in _PROPERTIES.split():
    _otherwise = _unknown_path if _name == "parent" else giving(None)
    LIBRARY.add(f"{PATH}.{_name}", "self", exactly(attrgetter(_name), _otherwise), is_property=True)
LIBRARY.add(f"{PATH}.parents", "self", exactly(lambda it: tuple(it.parents)), is_property=True)
for _name in _METHODS.split():
    _otherwise = _unknown_path if _name.startswith(("with", "join")) else giving(None)
    LIBRARY.add(f"{PATH}.{_name}", "self", exactly(getattr(PurePath, _name), _otherwise))
LIBRARY.add(f"{PATH}.resolve {PATH}.absolute {PATH}.expanduser", "self", _resolved)
LIBRARY.add("os.path.abspath os.path.realpath os.path.expanduser", "path", _resolved)
for _name in ("join", "dirname", "basename", "normpath"):
    LIBRARY.add(f"os.path.{_name}", "", exactly(getattr(os.path, _name), giving("str")))
for _name in ("split", "splitext"):
    LIBRARY.add(f"os.path.{_name}", "", exactly(getattr(os.path, _name)))
LIBRARY.add("os.fspath", "", exactly(os.fspath, giving("str")))
LIBRARY.add("os.getcwd", "", _working_folder("str", "."))
LIBRARY.add("pathlib.Path.cwd", "", _working_folder(PATH, PurePath()))
LIBRARY.harmless.add(PATH)
LIBRARY.add("os.path.exists os.path.isfile", "path", _exists)
LIBRARY.add(f"{PATH}.exists {PATH}.is_file", "self", _exists)
for _name in ("urlsplit", "urlparse"):
    LIBRARY.add(f"urllib.parse.{_name}", "", exactly(getattr(urllib.parse, _name)))

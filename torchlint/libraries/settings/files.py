"""Opening a settings file, and the loaders of YAML, JSON and TOML."""

from pathlib import Path, PurePath

from torchlint.domain.library import LIBRARY, Call, Transfer
from torchlint.domain.objects import Instance
from torchlint.domain.values import NONE, PATH, Symbol, Value
from torchlint.libraries.settings.values import as_value
from torchlint.libraries.stdlib.paths import path_named
from torchlint.project.settings.parsing import JSON, TOML, YAML
from torchlint.project.settings.tree import Setting

OPENED = "<path>"  # on an open file, and on all of its text
UNFOUND = "<unfound>"  # a key of `Event.args`, where a loader's file is not known or not there
_FILE = "<file>"


def _path_of(value: Value) -> PurePath | None:
    held = value.slots.get(OPENED, value) if isinstance(value, (Symbol, Instance)) else value
    return path_named(held)


def file_named(call: Call, value: Value) -> Path | None:
    """The file that a path, an open file or the text of one stands for."""
    path = _path_of(value)
    return call.host.project.find_file(path, call.host.script) if path else None


def read_settings(call: Call, source: Value, dialect: str) -> Setting | None:
    file = file_named(call, source)
    if file is None:
        call.event.args[UNFOUND] = source
        project, path = call.host.project, _path_of(source)
        if path and any(Path(each.rpartition("=")[2]) == path for each in project.arguments):
            project.unfollowed.append(f"there is no file `{path}`")
    return call.host.project.settings(file, dialect) if file else None


def _opened(call: Call, kind: str | None) -> Value:
    file = call.unknown(kind)
    file.slots[OPENED] = call.receiver
    return file


def _open(call: Call) -> Value:
    return call.instance(_FILE, **{OPENED: call.receiver})


def _read(call: Call) -> Value:
    text = call.unknown("str")
    text.slots[OPENED] = NONE if call.rest.positional else call.owner.slots.get(OPENED, NONE)
    return text


def _loader(dialect: str, *, takes_paths: bool = False) -> Transfer:
    def transfer(call: Call) -> Value:
        source = call.receiver
        is_file = isinstance(source, (Symbol, Instance)) and OPENED in source.slots
        tree = read_settings(call, source, dialect) if is_file or takes_paths else None
        return as_value(call, tree) if tree else call.unknown()

    return transfer


LIBRARY.bases[_FILE] = None
LIBRARY.harmless.update((_FILE, "tomllib", "toml", "tomli"))
LIBRARY.add(f"open io.open codecs.open {PATH}.open", "file, mode='r'", _open)
LIBRARY.add(f"{_FILE}.__enter__", "self", lambda call: call.receiver)
LIBRARY.add(f"{_FILE}.__exit__ {_FILE}.close {_FILE}.write {_FILE}.flush", "self", Call.unknown)
LIBRARY.add(f"{_FILE}.read", "self", _read)
LIBRARY.add(f"{PATH}.read_text", "self", lambda call: _opened(call, "str"))
LIBRARY.add(f"{PATH}.read_bytes", "self", lambda call: _opened(call, None))
LIBRARY.add("yaml.safe_load yaml.load yaml.full_load yaml.unsafe_load", "stream", _loader(YAML))
LIBRARY.add("json.load json.loads", "source", _loader(JSON))
LIBRARY.add("tomllib.load tomllib.loads tomli.load tomli.loads toml.loads", "source", _loader(TOML))
LIBRARY.add("toml.load", "source", _loader(TOML, takes_paths=True))
LIBRARY.packages.add("yaml")

"""Hydra's entry point, and `instantiate`."""

import os
from pathlib import Path

from torchlint.domain.library import LIBRARY, Call
from torchlint.domain.objects import Arguments, Class, Passed, Wrapped, mapping_of
from torchlint.domain.slots import FROM_FILE
from torchlint.domain.values import (
    FALSE,
    NONE,
    TRUE,
    Api,
    Const,
    Container,
    Items,
    Value,
    as_text,
    by_default,
    content,
    items_of,
    pairs,
)
from torchlint.libraries.settings.command_line import USUAL_RECORD
from torchlint.libraries.settings.omegaconf import as_config
from torchlint.libraries.stdlib.exact import entry
from torchlint.project.settings.hydra import compose, unfollowed
from torchlint.project.settings.parsing import OMEGACONF

INSTANTIATE = "hydra.utils.instantiate"
_RUN, _FOLDER = "hydra.<run>", "<hydra's folder>"  # the second is a slot of `Store.ambient`
_SPECIAL = ("_target_", "_partial_", "_recursive_", "_convert_", "_args_")
_FLAGS = {"--config-name": "name", "-cn": "name", "--config-path": "path", "-cp": "path"}
_STORE = "hydra.core.config_store.ConfigStore"
_MAX_NESTING = 12


def _folder(call: Call, path: Value) -> Value:
    """It is relative to the file that names it."""
    given, here = by_default(path), call.node.source.path.absolute().parent
    return Const(os.path.normpath(here / str(given.value or ""))) if given else path


@LIBRARY.row("hydra.main", "config_path=None, config_name=None")
def _main(call: Call) -> Value:
    settings = Arguments.of(_folder(call, call["config_path"]), call["config_name"])
    return Wrapped("partial", Api("hydra.<decorate>"), settings)


@LIBRARY.row("hydra.<decorate>", "folder, name, function")
def _decorate(call: Call) -> Value:
    return Wrapped(
        "launched", call["function"], Arguments.of(Api(_RUN), call["folder"], call["name"])
    )


def _composed(call: Call, folder: Value, name: Value, words: list[str]) -> Value:
    known, project = by_default(name), call.host.project
    chosen = {"path": as_text(folder), "name": as_text(known) if known else None}
    overrides, pending = [], iter(words)
    for word in pending:
        flag, has_value, text = word.partition("=")
        if flag not in _FLAGS:
            overrides.append(word)
            continue
        text = text if has_value else next(pending, "")
        chosen[_FLAGS[flag]] = (
            str(call.host.script.parent / text) if _FLAGS[flag] == "path" else text
        )
    if stored := call.store.lasting.slots.get(f"{_STORE} {chosen['name']}"):
        return _from_store(call, stored, overrides)
    if not chosen["path"] or not chosen["name"]:
        return call.unknown()
    folder_path = Path(chosen["path"])
    if project.arguments:
        project.unfollowed += unfollowed(folder_path, overrides)
    tree = compose(folder_path, chosen["name"], overrides, lambda p: project.settings(p, OMEGACONF))
    return as_config(call, tree)


@LIBRARY.row(f"{_STORE}.store", "self, name, node, group=None")
def _store(call: Call) -> Value:
    if call.is_none("group"):
        call.store.write(call.store.lasting, f"{_STORE} {call.text('name')}", call["node"])
    return NONE


def _from_store(call: Call, node: Value, overrides: list[str]) -> Value:
    """A dataclass that stands in for the primary file. Its fields are options."""
    is_plain = isinstance(node, Class) and "defaults" not in (node.record_fields or ("defaults",))
    if not is_plain or overrides:
        return call.unknown()
    return call.invoke("omegaconf.OmegaConf.structured", call.invoke(USUAL_RECORD, node))


@LIBRARY.row(_RUN, "folder, name")
def _configuration(call: Call) -> Value:
    return _composed(call, call["folder"], call["name"], list(call.host.project.arguments))


def _initialize(call: Call) -> Value:
    given = call.event.args.get("config_dir", call["config_path"])
    call.store.write(call.store.ambient, _FOLDER, _folder(call, given))
    return NONE


@LIBRARY.row("hydra.compose", "config_name=None, overrides=()")
def _compose(call: Call) -> Value:
    listed = items_of(call["overrides"])
    words = [as_text(each) for each in listed.values] if listed and listed.exact else [None]
    if None in words:
        return call.unknown()
    folder = call.store.ambient.slots.get(_FOLDER, NONE)
    return _composed(call, folder, call["config_name"], list(filter(None, words)))


def _switch(config: Container, name: str, usual: bool) -> bool | None:
    found = entry(config, name)
    known = by_default(found) if found else Const(usual)
    return known == TRUE if known in (TRUE, FALSE) else None


def _built(call: Call, value: Value, given: Arguments, depth: int = 0) -> Value:
    def part(each: Value) -> Value:
        return _built(call, each, Arguments([]), depth + 1) if depth < _MAX_NESTING else each

    config = mapping_of(value)
    if config is None:
        items = items_of(value)
        if not (items and isinstance(value, Container)):
            return value
        made = call.container("list", Items(tuple(map(part, items.values)), items.exact))
        made.slots.update({k: v for k, v in value.slots.items() if k not in made.slots})
        return made
    if entry(config, "_target_") is None and "_target_" not in given.keywords:
        entries = tuple(Items((key, part(each))) for key, each in pairs(config))
        made = call.container("dict", Items(entries, content(config).exact))
        made.slots.update({k: v for k, v in config.slots.items() if k not in made.slots})
        return made
    whole = mapping_of(
        call.host.call(Api("dict"), Arguments([Passed(config)], given.keywords), call.node)
    )
    assert whole is not None
    target = as_text(entry(whole, "_target_") or NONE)
    is_partial, recurses = _switch(whole, "_partial_", False), _switch(whole, "_recursive_", True)
    if target is None or is_partial is None or recurses is None:
        call.escape(*given.values())
        return call.unknown()
    arguments = Arguments([], unplaced=given.unplaced)
    arguments.more_keywords = given.more_keywords or not content(whole).exact
    for key, each in pairs(whole):
        if (name := as_text(key)) and name not in _SPECIAL:
            arguments.keywords[name] = Passed(part(each) if recurses else each)
    listed = call.iterate(entry(whole, "_args_") or Items(()))
    arguments.positional = given.positional or [Passed(part(each)) for each in listed.values]
    return build(call, call.host.imported(target), arguments, config, is_partial=is_partial)


def build(
    call: Call, callee: Value, arguments: Arguments, config: Container, *, is_partial: bool = False
) -> Value:
    """The call stands where the settings name its callee."""
    if is_partial:
        return Wrapped("partial", callee, arguments)
    arguments = Arguments(
        [Passed(each.value) for each in arguments.positional],
        arguments.keywords,
        arguments.unplaced,
        arguments.more_keywords,
    )
    is_written = FROM_FILE in config.slots and config.node
    return call.host.call(
        callee, arguments, config.node if is_written and config.node else call.node
    )


@LIBRARY.row(f"{INSTANTIATE} hydra.utils.call", "config")
def _instantiate(call: Call) -> Value:
    if mapping_of(call["config"]) or items_of(call["config"]):
        return _built(call, call["config"], call.rest)
    return call.host.call(call.unknown(), call.rest, call.node)


@LIBRARY.row("hydra.utils.get_class hydra.utils.get_method hydra.utils.get_object", "path")
def _get_object(call: Call) -> Value:
    return call.host.imported(path) if (path := call.text("path")) else call.unknown()


for _name in ("initialize", "initialize_config_dir"):
    LIBRARY.add_class(f"hydra.{_name}", "config_path=None", _initialize)
    LIBRARY.add(f"hydra.{_name}.__enter__ hydra.{_name}.__exit__", "self", lambda _: NONE)
LIBRARY.add(
    "hydra.utils.to_absolute_path",
    "path",
    lambda call: call.invoke("os.path.abspath", call["path"]),
)
LIBRARY.add(f"{_STORE}.instance", "", lambda call: call.instance(_STORE))
LIBRARY.harmless.add("hydra.core")
LIBRARY.packages.add("hydra")

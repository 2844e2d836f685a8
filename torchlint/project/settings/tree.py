"""Settings as a tree in which each value knows its place."""

from __future__ import annotations

from dataclasses import dataclass, replace

from torchlint.syntax import ir

UNKNOWN = Ellipsis  # the value of what a tag or a resolver would give


@dataclass(frozen=True)
class Setting:
    """`value` is a scalar, a list of settings, a dict of them, or `UNKNOWN`."""

    value: object
    node: ir.Node
    name: str = ""  # its dotted path, once the tree is whole
    sources: tuple[str, ...] = ()  # the names of the settings that it was interpolated from
    is_open: bool = False  # a mapping that may have more keys

    @property
    def entries(self) -> dict[object, Setting]:
        return self.value if isinstance(self.value, dict) else {}

    @property
    def elements(self) -> list[Setting]:
        return self.value if isinstance(self.value, list) else []


def named(setting: Setting, name: str = "") -> Setting:
    prefix, value = f"{name}." if name else "", setting.value
    if isinstance(value, dict):
        value = {key: named(each, f"{prefix}{key}") for key, each in value.items()}
    elif isinstance(value, list):
        value = [named(each, f"{prefix}{number}") for number, each in enumerate(value)]
    return replace(setting, value=value, name=name)


def merged(first: Setting, second: Setting) -> Setting:
    """As OmegaConf merges: mappings by key, and else the second wins unless it is `???`."""
    if not (isinstance(first.value, dict) and isinstance(second.value, dict)):
        return first if second.value == "???" else second
    entries = dict(first.value)
    for key, each in second.value.items():
        entries[key] = merged(entries[key], each) if key in entries else each
    return replace(first, value=entries, is_open=first.is_open or second.is_open)


def nested(path: list[str], setting: Setting) -> Setting:
    for key in reversed(path):
        setting = Setting({key: setting}, setting.node)
    return setting


def opened(setting: Setting) -> Setting:
    entries = {key: opened(each) for key, each in setting.entries.items()}
    return (
        replace(setting, value=entries, is_open=True)
        if isinstance(setting.value, dict)
        else setting
    )

"""OmegaConf's `${a.b}`. What a resolver would give is unknown."""

import re
from dataclasses import dataclass, field, replace

from torchlint.project.settings.building import MAX_DEPTH, MAX_VALUES
from torchlint.project.settings.tree import UNKNOWN, Setting, named

_REFERENCE = re.compile(r"\$\{\s*([\w.\-\[\]]+)\s*\}")
_MAX_TEXT = 1000


def resolved(tree: Setting) -> Setting:
    root = named(tree)
    return _Resolver(root).whole(root, 0)


@dataclass
class _Resolver:
    root: Setting
    steps: int = 0
    active: set[str] = field(default_factory=set)

    def whole(self, setting: Setting, depth: int) -> Setting:
        setting = self._follow(setting)
        if depth > MAX_DEPTH or self.steps > MAX_VALUES:
            return replace(setting, value=UNKNOWN)
        if isinstance(setting.value, dict):
            entries = {key: self.whole(each, depth + 1) for key, each in setting.value.items()}
            return replace(setting, value=entries)
        if isinstance(setting.value, list):
            return replace(setting, value=[self.whole(each, depth + 1) for each in setting.value])
        return setting

    def _follow(self, setting: Setting) -> Setting:
        self.steps += 1
        text, unknown = setting.value, replace(setting, value=UNKNOWN)
        if not isinstance(text, str) or ("${" not in text and text != "???"):
            return setting
        is_readable = text != "???" and "${" not in _REFERENCE.sub("", text) and "\\" not in text
        is_endless = setting.name in self.active or len(self.active) > MAX_DEPTH
        if not is_readable or is_endless or self.steps > MAX_VALUES:
            return unknown
        self.active.add(setting.name)
        found = [self._find(each, setting) or unknown for each in _REFERENCE.findall(text)]
        self.active.remove(setting.name)
        sources = tuple(name for each in found for name in (each.name, *each.sources))
        if _REFERENCE.fullmatch(text):
            return replace(found[0], sources=sources)
        if not all(isinstance(each.value, (str, int, float)) for each in found):
            return unknown
        words = (str(each.value) for each in found)
        filled = _REFERENCE.sub(lambda _: next(words), text)
        return (
            replace(setting, value=filled, sources=sources) if len(filled) < _MAX_TEXT else unknown
        )

    def _find(self, reference: str, asker: Setting) -> Setting | None:
        dotted = reference.replace("[", ".").replace("]", "")
        up = len(dotted) - len(dotted.lstrip("."))
        path = [*(asker.name.split(".")[:-up] if up else ()), *dotted.lstrip(".").split(".")]
        found: Setting | None = self.root
        for key in path:
            if found is None:
                return None
            parts = found.entries or dict(enumerate(found.elements))
            part = next((each for name, each in parts.items() if str(name) == key), None)
            found = part and self._follow(part)
        return found

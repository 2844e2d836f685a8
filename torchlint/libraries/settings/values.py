"""Settings as abstract values. Numbers and words are constants that rest on their file."""

from dataclasses import dataclass, field

from torchlint.domain.assumptions import Assumption, Premise
from torchlint.domain.library import Call
from torchlint.domain.slots import BY_ATTRIBUTE, DEPENDENTS, FROM_FILE
from torchlint.domain.values import NONE, Const, Container, Items, Reason, Symbol, Value
from torchlint.project.settings.tree import UNKNOWN, Setting, named


def as_value(call: Call, tree: Setting, *, by_attribute: bool = False) -> Value:
    builder = _Builder(call, by_attribute)
    value = builder.build(tree if _is_named(tree) else named(tree), "")
    for holder, key, sources in builder.interpolated:
        for parent, _, last in (each.rpartition(".") for each in sources):
            if source := builder.holders.get(parent):
                known = getattr(source.slots.get(DEPENDENTS), "values", ())
                source.slots[DEPENDENTS] = Items((*known, Items((Const(last), holder, key))))
    return value


def _is_named(tree: Setting) -> bool:
    return any(each.name for each in (*tree.entries.values(), *tree.elements))


@dataclass
class _Builder:
    call: Call
    by_attribute: bool
    holders: dict[str, Container] = field(default_factory=dict)
    interpolated: list[tuple[Container, Const, tuple[str, ...]]] = field(default_factory=list)

    def build(self, setting: Setting, path: str) -> Value:
        value, prefix = setting.value, f"{path}." if path else ""
        if isinstance(value, list):
            parts = (self.build(each, f"{prefix}{number}") for number, each in enumerate(value))
            return self._container("list", Items(tuple(parts)), setting)
        if not isinstance(value, dict):
            return self._scalar(setting)
        keys = {key: Const(key, each.node) for key, each in value.items()}
        entries = (Items((keys[k], self.build(each, f"{prefix}{k}"))) for k, each in value.items())
        made = self._container("dict", Items(tuple(entries), not setting.is_open), setting)
        self.holders[path] = made
        self.interpolated += ((made, keys[k], e.sources) for k, e in value.items() if e.sources)
        return made

    def _container(self, kind: str, items: Items, setting: Setting) -> Container:
        made = self.call.store.new(Container(kind, items, setting.node))
        made.slots[FROM_FILE] = NONE
        made.slots.update({BY_ATTRIBUTE: NONE} if self.by_attribute else {})
        return made

    def _scalar(self, setting: Setting) -> Value:
        """A switch or a blank is an option, so that the code for other values is checked too."""
        value, store = setting.value, self.call.store
        if value is UNKNOWN or not store.trusts(Assumption.SETTINGS_FILE):
            return Symbol(Reason.OPTION, name=setting.name)
        if value is None or isinstance(value, bool):
            kind, default = None if value is None else "bool", Const(value, setting.node)
            return store.make_option(
                Symbol(Reason.OPTION, kind, name=setting.name, default=default)
            )
        store.premises.settings[Premise(Assumption.SETTINGS_FILE, setting.name)] = (
            value,
            setting.node,
        )
        return Const(
            value, setting.node, store.premises.mask(Assumption.SETTINGS_FILE, setting.name)
        )

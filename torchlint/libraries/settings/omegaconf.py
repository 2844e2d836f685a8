"""OmegaConf. A configuration is a dict whose keys are attributes, interpolated as it is read."""

from torchlint.domain.library import LIBRARY, Call
from torchlint.domain.objects import Class, mapping_of
from torchlint.domain.slots import BY_ATTRIBUTE
from torchlint.domain.values import NONE, Const, Container, Value, by_default, content, pairs
from torchlint.libraries.settings.files import read_settings
from torchlint.libraries.settings.values import as_value
from torchlint.libraries.stdlib.decorators import add_context
from torchlint.libraries.stdlib.exact import entry
from torchlint.libraries.stdlib.mappings import copied
from torchlint.libraries.stdlib.records import as_dict, is_record
from torchlint.project.settings.hydra import with_overrides
from torchlint.project.settings.interpolation import resolved
from torchlint.project.settings.parsing import OMEGACONF
from torchlint.project.settings.tree import Setting

_CLASS = "omegaconf.OmegaConf"


def as_config(call: Call, tree: Setting | None) -> Value:
    return as_value(call, resolved(tree), by_attribute=True) if tree else call.unknown()


@LIBRARY.row(f"{_CLASS}.load", "file")
def _load(call: Call) -> Value:
    return as_config(call, read_settings(call, call["file"], OMEGACONF))


@LIBRARY.row(f"{_CLASS}.create {_CLASS}.structured omegaconf.DictConfig", "value=None")
def _create(call: Call) -> Value:
    given = call.invoke("dict") if call.is_none("value") else call["value"]
    if isinstance(given, Class) and is_record(given):
        given = call.invoke(given)
    plain = as_dict(call, given)
    if not (mapping_of(plain) or isinstance(plain, Container)):
        return call.unknown()
    made = copied(call, plain, by_attribute=True)
    _forget_interpolations(call, made)
    return made


def _forget_interpolations(call: Call, config: Value) -> None:
    """Those that were not read from a file by OmegaConf are not followed."""
    for key, value in pairs(config) if isinstance(config, Container) and mapping_of(config) else ():
        text = value.value if isinstance(value, Const) else None
        if isinstance(text, str) and ("${" in text or text == "???"):
            call.invoke("operator.setitem", config, key, call.unknown())
        _forget_interpolations(call, value)


@LIBRARY.row(f"{_CLASS}.from_cli", "")
def _from_command_line(call: Call) -> Value:
    if call.event.passed and call.event.passed.values():
        return call.unknown()
    return as_config(call, with_overrides(Setting({}, call.node), call.host.project.arguments))


def _merge_into(call: Call, target: Container, source: Container) -> None:
    if not content(source).exact:
        call.invoke("dict.update", target, call.unknown())
    for key, value in pairs(source):
        inner, other = mapping_of(dict(pairs(target)).get(key, NONE)), mapping_of(value)
        if inner and other:
            _merge_into(call, inner, other)
        else:
            call.invoke("operator.setitem", target, key, value)


@LIBRARY.row(f"{_CLASS}.merge {_CLASS}.unsafe_merge", "*configs")
def _merge(call: Call) -> Value:
    given = call.iterate(call["configs"])
    if not given.exact or not given.values:
        return call.unknown()
    first, *others = given.values
    is_config = isinstance(first, Container) and len(first.slots) > 1
    whole = mapping_of(call.invoke("copy.deepcopy" if is_config else f"{_CLASS}.create", first))
    parts = [mapping_of(call.invoke(f"{_CLASS}.create", each)) for each in others]
    if whole is None or None in parts:
        return call.unknown()
    whole.slots[BY_ATTRIBUTE] = NONE
    for each in filter(None, parts):
        _merge_into(call, whole, each)
    return whole


@LIBRARY.row(f"{_CLASS}.to_container {_CLASS}.to_object", "config")
def _to_container(call: Call) -> Value:
    config = call["config"]
    return (
        copied(call, config, by_attribute=False)
        if isinstance(config, Container)
        else call.unknown()
    )


def _holder(call: Call, path: list[str]) -> Container | None:
    found = mapping_of(call["config"])
    for key in path:
        found = found and mapping_of(entry(found, key) or NONE)
    return found


@LIBRARY.row(f"{_CLASS}.select", "config, key")
def _select(call: Call) -> Value:
    *path, last = (call.text("key") or "").split(".")
    holder = _holder(call, path)
    return (entry(holder, last) if holder else None) or call.unknown()


@LIBRARY.row(f"{_CLASS}.update", "config, key, value=None")
def _update(call: Call) -> Value:
    *path, last = (call.text("key") or "").split(".")
    holder = _holder(call, path) if last else None
    if holder and by_default(call["value"]):
        call.invoke("operator.setitem", holder, Const(last), call["value"])
    elif whole := mapping_of(call["config"]):
        call.invoke("dict.update", holder or whole, call.unknown())
    return NONE


@LIBRARY.row("dict.merge_with dict.merge_with_dotlist dict.merge_with_cli", "self")
def _merge_in_place(call: Call) -> Value:
    return call.invoke("dict.update", call.receiver, call.unknown())


for _name in ("open_dict", "read_write", "flag_override"):
    add_context(f"omegaconf.{_name}")
LIBRARY.aliases["omegaconf.omegaconf"] = "omegaconf"
LIBRARY.harmless.add("omegaconf")
LIBRARY.packages.add("omegaconf")

"""`LightningCLI`, which builds a model, its data and a trainer from a file and a command line."""

from torchlint.domain.library import LIBRARY, Call
from torchlint.domain.objects import Arguments, Passed, mapping_of
from torchlint.domain.values import (
    FALSE,
    NONE,
    Api,
    Const,
    Container,
    Items,
    Value,
    as_text,
    content,
    pairs,
)
from torchlint.libraries.frameworks.lightning import TRAINER
from torchlint.libraries.settings.files import read_settings
from torchlint.libraries.settings.hydra import build
from torchlint.libraries.settings.values import as_value
from torchlint.libraries.stdlib.exact import entry
from torchlint.project.settings.hydra import with_overrides
from torchlint.project.settings.parsing import OMEGACONF
from torchlint.project.settings.tree import Setting, merged

_CLI = "lightning.cli.LightningCLI"
_STAGES = ("fit", "validate", "test", "predict")
_MAX_NESTING = 8


def _settings(call: Call) -> Container | None:
    tree, words = Setting({}, call.node), list(call.host.project.arguments)
    for word, following in zip(words, (*words[1:], ""), strict=False):
        flag, has_value, text = word.partition("=")
        text = text if has_value else following
        if flag in ("--config", "-c"):
            if not (read := read_settings(call, Const(text), OMEGACONF)):
                return None
            tree = merged(tree, read)
        elif flag.startswith("--"):
            tree = with_overrides(tree, [f"{flag[2:]}={text}"])
    return mapping_of(as_value(call, tree))


def _arguments(call: Call, config: Container | None, depth: int) -> Arguments:
    """Links between settings, and defaults of the parser, may give any other."""
    named = ((as_text(key), each) for key, each in (pairs(config) if config else ()))
    keywords = {key: Passed(_built(call, each, depth + 1)) for key, each in named if key}
    return Arguments([], keywords, more_keywords=True)


def _built(call: Call, value: Value, depth: int, cls: Value = NONE) -> Value:
    config = mapping_of(value)
    if depth > _MAX_NESTING:
        return call.unknown()
    if config and (path := as_text(entry(config, "class_path") or NONE)):
        given = _arguments(call, mapping_of(entry(config, "init_args") or NONE), depth)
        target = call.host.imported(path)
        is_deferred = path.startswith("torch.optim") or "." not in path
        return call.unknown() if is_deferred else build(call, target, given, config)
    if cls != NONE:
        return call.host.call(cls, _arguments(call, config, depth), call.node)
    if isinstance(value, Container) and value.kind == "list":
        parts = (_built(call, each, depth + 1) for each in content(value).values)
        return call.container("list", Items(tuple(parts)))
    return value


def _construct(call: Call) -> Value:
    words, config = call.host.project.arguments, _settings(call)
    is_custom = not call.event.given.keys().isdisjoint(("args", "parser_kwargs"))
    if not words or config is None or is_custom:
        call.escape(*call.rest.values())
        return NONE
    model, data, trainer = (
        _built(call, entry(config, key) or NONE, 0, cls)
        for key, cls in (
            ("model", call["model_class"]),
            ("data", call["datamodule_class"]),
            ("trainer", Api(TRAINER)),
        )
    )
    for name, value in {"model": model, "datamodule": data, "trainer": trainer}.items():
        call.store.write(call.owner, name, value)
    if call["run"] != FALSE and words[0] in _STAGES:
        given = Arguments([Passed(trainer), Passed(model)], {"datamodule": Passed(data)})
        call.host.call(Api(f"{TRAINER}.{words[0]}"), given, call.node)
    return NONE


LIBRARY.add_class(_CLI, "model_class=None, datamodule_class=None, *, run=True", _construct)
LIBRARY.partly_known.add(_CLI)

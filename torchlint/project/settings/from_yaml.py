"""Read YAML as a tree of settings. No tag is ever constructed."""

import re

import yaml

from torchlint.project.settings.building import Builder
from torchlint.project.settings.tree import UNKNOWN, Setting
from torchlint.syntax.source import SourceError

_SCALAR_TAGS = {f"tag:yaml.org,2002:{each}" for each in ("str", "int", "float", "bool", "null")}
_PLAIN_TAGS = {f"tag:yaml.org,2002:{each}" for each in ("map", "seq")}
_MERGE_TAG = "tag:yaml.org,2002:merge"


class _WithExponents(yaml.SafeLoader):
    """PyYAML takes `1e-5` for text. OmegaConf takes it for a number."""


_WithExponents.add_implicit_resolver(
    "tag:yaml.org,2002:float",
    re.compile(r"[-+]?[0-9][0-9_]*(\.[0-9_]*)?[eE][-+]?[0-9]+$"),
    list("-+0123456789"),
)


def parse(builder: Builder, reads_exponents: bool) -> Setting:
    try:
        loader = (_WithExponents if reads_exponents else yaml.SafeLoader)(builder.source.text)
        root = loader.get_single_node()
        return _built(builder, loader, root, 0, 0) if root else builder.from_data(None, 0, 0)
    except yaml.MarkedYAMLError as error:
        line = f", at line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise SourceError(f"it is not valid YAML: {error.problem}{line}") from None
    except yaml.YAMLError as error:
        raise ValueError(str(error)) from None


def _built(
    builder: Builder, loader: yaml.SafeLoader, node: yaml.Node, start: int, depth: int
) -> Setting:
    builder.spend(depth)
    place = builder.place(start)
    if isinstance(node, yaml.ScalarNode) and node.tag in _SCALAR_TAGS:
        return Setting(loader.construct_object(node), place)
    if node.tag not in _PLAIN_TAGS or isinstance(node, yaml.ScalarNode):
        return Setting(UNKNOWN, place)
    if isinstance(node, yaml.SequenceNode):
        parts = (_built(builder, loader, e, e.start_mark.index, depth + 1) for e in node.value)
        return Setting(list(parts), place)
    inherited: dict[object, Setting] = {}
    own: dict[object, Setting] = {}
    for key, value in node.value:
        part = _built(builder, loader, value, key.start_mark.index, depth + 1)
        if key.tag == _MERGE_TAG:
            for base in reversed(part.elements or [part]):
                inherited |= base.entries
        elif isinstance(key, yaml.ScalarNode) and key.tag in _SCALAR_TAGS:
            own[loader.construct_object(key)] = part
        else:
            return Setting(UNKNOWN, place)
    return Setting(inherited | own, place)

"""Findings about a name's standing, in one voice."""

from collections.abc import Iterator

from torchlint.facts.data.saved_files import is_own_file
from torchlint.facts.trace import Trace
from torchlint.facts.versions.arguments import is_absent
from torchlint.facts.versions.uses import Use, survey
from torchlint.fixes.checkpoints import restrict_to_weights
from torchlint.fixes.imports import is_unused
from torchlint.fixes.versions.names import migration, named_part
from torchlint.libraries.pytorch.target import Version
from torchlint.libraries.pytorch.versions.status import Standing, Status
from torchlint.libraries.pytorch.versions.table import ALWAYS, label
from torchlint.rules.finding import Finding

HAS_WEIGHTS_ONLY = (1, 13)
SAFE_BY_DEFAULT = (2, 6)


def shown(use: Use, name: str | None = None) -> str:
    """A name as the user spelt it, or in full where that would say too little."""
    name = name or use.name
    if use.receiver:
        return f"`{name.rpartition('.')[0].rpartition('.')[2]}.{name.rpartition('.')[2]}`"
    text = named_part(use, name).text
    is_plain = not use.imported and text.replace(".", "").isidentifier()
    return f"`{text}`" if is_plain and text.endswith("." + name.rpartition(".")[2]) else f"`{name}`"


def in_release(preposition: str, version: Version) -> str:
    return "" if version == ALWAYS else f" {preposition} torch {label(version)}"


def outdated(use: Use, status: Status, fact: str) -> Finding:
    advice = f"; use `{status.successor}`" if status.successor else ""
    message = f"{shown(use, status.name)} {fact}{advice}"
    return Finding(
        named_part(use, status.name),
        message,
        fix=migration(use, status),
        remedy=_remedy(use, status),
    )


def _remedy(use: Use, status: Status) -> str:
    if use.imported and is_unused(use.module, use.imported):
        return "remove the import, unless other files take the name from this one"
    if status.successor:
        return f"move to `{status.successor}`, and check its arguments and its result"
    if status.standing is Standing.REMOVED:
        return "do without it, or set the older version of torch that this code is for"
    return "do without it before you upgrade torch"


def loads_without_weights_only(trace: Trace, fact: str) -> Iterator[Finding]:
    for use in survey(trace).calls_of("torch.load"):
        if not use.call or not is_absent(use, "weights_only") or use.is_guarded_by_test():
            continue
        if is_own_file(trace, use.call):
            continue
        can_restrict = use.version >= HAS_WEIGHTS_ONLY and is_absent(use, "pickle_module")
        fix = restrict_to_weights(trace, use.call) if can_restrict else None
        yield Finding(use.call, f"`torch.load` without `weights_only` {fact}", fix=fix)

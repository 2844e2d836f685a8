"""Keywords that an older release does not know, even where its `**kwargs` would take them."""

from torchlint.libraries.pytorch.target import Version
from torchlint.libraries.pytorch.versions.table import lookup, newest

HAS_WEIGHTS: Version = (1, 12)  # torchvision 0.13 came with it


def is_too_new(function: str, keyword: str, version: Version) -> bool:
    if function.startswith("torchvision.models.") and keyword.startswith("weights"):
        return version < HAS_WEIGHTS
    entry = lookup(function)
    if not entry or any(keyword in each.names for each in entry.overloads(version)):
        return False
    added, _ = entry.keyword_changes(keyword, version)
    return added is not None


def refused_keywords(function: str, keywords: list[str], version: Version | None) -> list[str]:
    """Those that no signature of a function, at this release, takes."""
    entry, release = lookup(function), version or newest()
    overloads = entry.overloads(release) if entry and entry.exists(release) else ()
    return [name for name in keywords if overloads and not any(e.takes(name) for e in overloads)]

"""Fixes that reshape or cast what a layer or a loss is given."""

from torchlint.domain.events import Event
from torchlint.domain.shapes import Shape, differ
from torchlint.facts.layers import shape_given, written
from torchlint.fixes import build
from torchlint.fixes.edit import Fix

_CASTS = {"float32": "float", "float64": "double", "float16": "half", "int64": "long"}


def fits(one: Shape, other: Shape) -> bool:
    return one.rank == other.rank and not any(map(differ, one.dims, other.dims))


def has_spare_channel(longer: Shape, shorter: Shape) -> bool:
    """Whether two batches differ only by a second dimension of one: (N, 1, H, W) and (N, H, W)."""
    if (longer.rank or 0) < 3 or longer.dims[1] != 1 or shorter.size(0) == 1:
        return False
    return longer.dims[0] != 1 and fits(longer.spliced(1, 2), shorter)


def appended(event: Event, parameter: str, suffix: str) -> Fix | None:
    node = written(event, parameter)
    edits = build.append(node, suffix) if node else None
    return build.make_fix(f"add `{suffix}` to the {parameter}", edits, safe=False)


def column_fix(event: Event) -> Fix | None:
    """For two shapes that differ by a dimension of one."""
    for parameter, other in (("input", "target"), ("target", "input")):
        longer, shorter = shape_given(event, parameter), shape_given(event, other)
        if longer.size(-1) == 1 and (longer.open or fits(Shape(longer.dims[:-1]), shorter)):
            return appended(event, parameter, ".squeeze(-1)")
        if has_spare_channel(longer, shorter):
            return appended(event, parameter, ".squeeze(1)")
    return None


def cast(event: Event, parameter: str, dtype: str) -> Fix | None:
    return appended(event, parameter, f".{_CASTS[dtype]}()") if dtype in _CASTS else None

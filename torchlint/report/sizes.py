"""`--show-values` and `--summary`, as text and as JSON."""

from collections.abc import Container, Iterator, Mapping, Sequence
from itertools import accumulate, groupby
from pathlib import Path

from torchlint.facts.sizes.models import Layer, Model
from torchlint.facts.sizes.values import Shown, in_words
from torchlint.report.machine import dumped
from torchlint.report.text import Palette, counted, printable, shown_path, width
from torchlint.syntax import ir
from torchlint.syntax.source import Source

_UNITS = ("B", "KiB", "MiB", "GiB", "TiB")
_MOST_VALUES = 4  # beside one line
LEFT_OUT = (
    "This leaves out the CUDA context, the workspace of kernels, the allocator's slack, and the "
    "tensors that a pass makes and frees."
)


def _place(node: ir.Node) -> dict[str, object]:
    cell, line, _ = node.source.place(node.start)
    return {"path": shown_path(node.source.path), **({"cell": cell} if cell else {}), "line": line}


def _place_of_model(model: Model, added: Container[ir.Node]) -> dict[str, object]:
    """One that `--model` added has a file, but no line in it."""
    if model.node in added:
        return {"path": shown_path(model.node.source.path), "line": None}
    return _place(model.node)


def values_as_json(values: Sequence[Shown]) -> str:
    return dumped(
        [
            _place(each.statement)
            | {"name": each.name, "shape": each.shape, "dtype": each.dtype, "device": each.device}
            for each in values
        ]
    )


def values_beside_source(
    values: Sequence[Shown], written: Mapping[Path, Source], paint: Palette
) -> str:
    """`written` has the files as they are without the line of `--model`."""
    lines: list[str] = []
    sources = {each.target.source.path: each.target.source for each in values} | dict(written)
    for path, own in groupby(values, key=lambda each: each.target.source.path):
        source = sources[path]
        notes: dict[int, dict[str, list[str]]] = {}
        for each in own:
            by_name = notes.setdefault(each.target.line, {})
            by_name.setdefault(each.name, []).append(in_words(each.shape, each.dtype, each.device))
        lines.append(paint("strong", printable(shown_path(source.path))))
        rows = source.text.removesuffix("\n").split("\n")
        starts = accumulate((len(each) + 1 for each in rows), initial=0)
        for number, (row, start) in enumerate(zip(rows, starts, strict=False), 1):
            said = "; ".join(
                f"{name}: {some_of(words)}" for name, words in notes.get(number, {}).items()
            )
            margin = paint("frame", f"{source.place(start)[1]:>4} |")
            text = f"{margin} {printable(row.expandtabs())}".rstrip()
            lines.append(f"{text}  {paint('advice', f'# {printable(said)}')}" if said else text)
        lines.append("")
    return "\n".join(lines)


def some_of(words: Sequence[str]) -> str:
    more = len(words) - _MOST_VALUES
    return " | ".join(words[:_MOST_VALUES]) + f" | {more} more" * (more > 0)


def largest_batch(model: Model, limit: int) -> int | None:
    """0 if not even the weights and their state fit."""
    sizes = model.memory
    if None in sizes.values() or not model.per_sample or not model.batch:
        return None
    fixed = sum(filter(None, sizes.values())) - model.per_sample * model.batch
    return max((limit - fixed) // model.per_sample, 0)


def models_as_json(models: Sequence[Model], added: Container[ir.Node], limit: int | None) -> str:
    return dumped(
        [
            {"name": each.name, **_place_of_model(each, added), "type": each.type}
            | {"parameters": each.parameters, "trainable": each.trainable}
            | {"layers": [layer._asdict() for layer in each.layers], "memory": each.memory}
            | {"batch": each.batch, "largest_batch": largest_batch(each, limit) if limit else None}
            | {"unknown": each.unknown}
            for each in models
        ]
    )


def in_bytes(size: int | None) -> str:
    if size is None:
        return "unknown"
    power = min(max(size.bit_length() - 1, 0) // 10, len(_UNITS) - 1)
    return f"{size / 1024**power:.{int(power > 0)}f} {_UNITS[power]}"


def _number(count: int | None) -> str:
    return "unknown" if count is None else f"{count:,}"


def headline(model: Model) -> str:
    if model.parameters is None:
        return f"{model.type}, with an unknown number of parameters"
    return (
        f"{model.type}, {counted(model.parameters, 'parameter')}, {_number(model.trainable)} "
        "trainable"
    )


def memory_lines(model: Model, limit: int | None = None) -> list[str]:
    sizes = model.memory
    total = None if None in sizes.values() else sum(filter(None, sizes.values()))
    batch = f" with a batch of {model.batch}" if model.batch else ""
    lines = [f"A training step{batch}:"]
    lines += (
        f"  {name:<12}{in_bytes(size):>11}" for name, size in (*sizes.items(), ("total", total))
    )
    if limit:
        most = largest_batch(model, limit)
        lines.append(f"The largest batch that fits {in_bytes(limit)}: {_number(most)}")
    return lines + [f"Unknown are {each}." for each in model.unknown]


def _rows(layers: Sequence[Layer]) -> Iterator[tuple[str, str, str]]:
    """Neighbours in a list that look alike are one row, and only the first is opened."""

    def look(layer: Layer) -> object:
        parent, _, own = layer.name.rpartition(".")
        return (parent, *layer[1:]) if own.isdecimal() else layer.name

    def below(prefix: str, depth: int) -> Iterator[tuple[str, str, str]]:
        for _, alike in groupby(by_parent.get(prefix, ()), key=look):
            first, *others = alike
            own = first.name.rpartition(".")[2] + "".join(
                f"-{e.name.rpartition('.')[2]}" for e in others[-1:]
            )
            times = f"{len(others) + 1} x " * bool(others)
            output = in_words(first.output) if first.output is not None else ""
            yield (
                f"{'  ' * depth}{own} ({times}{first.type})",
                output,
                times + _number(first.parameters),
            )
            yield from below(first.name, depth + 1)

    by_parent: dict[str, list[Layer]] = {}
    for each in layers:
        by_parent.setdefault(each.name.rpartition(".")[0], []).append(each)
    return below("", 0)


def models_as_tables(
    models: Sequence[Model], added: Container[ir.Node], limit: int | None, paint: Palette
) -> str:
    lines: list[str] = []
    for model in models:
        where = ":".join(str(each) for each in _place_of_model(model, added).values() if each)
        title = f"--model in {where}" if model.node in added else f"{model.name} at {where}"
        lines.append(paint("strong", printable(f"{title}: {headline(model)}")))
        rows = [
            tuple(map(printable, each))
            for each in (("Layer", "Output", "Parameters"), *_rows(model.layers))
        ]
        name, output, count = (max(width(each[n]) for each in rows) for n in range(3))
        lines += (
            f"  {a}{' ' * (name - width(a))}  {b:<{output}}  {c:>{count}}"
            for a, b, c in rows[: len(rows) * bool(model.layers)]
        )
        lines += [*map(printable, memory_lines(model, limit)), ""]
    return "\n".join(
        [*lines, LEFT_OUT if models else "No model is built here; name one with --model.", ""]
    )

"""Reads and writes of files, by whatever library."""

from collections.abc import Hashable, Iterator
from typing import NamedTuple

from torchlint.domain.events import UNKNOWN_CALL, Event
from torchlint.domain.objects import Bound, Passed
from torchlint.domain.values import PATH, Const, as_text
from torchlint.facts.absence import called_name
from torchlint.facts.data.saved_files import is_path, path_key
from torchlint.facts.order import in_order
from torchlint.facts.trace import Trace
from torchlint.libraries.pytorch.checkpoints import LOAD, SAVE

_OPENING = ("open", f"{PATH}.open")
# The position of the path among the arguments, after any receiver.
_WRITING = {
    "save": 0,
    "savez": 0,
    "save_file": 1,
    "to_csv": 0,
    "to_parquet": 0,
    "save_pretrained": 0,
    "save_to_disk": 0,
}
_READING = ("load", "load_file", "read_csv", "read_parquet", "from_pretrained", "load_from_disk")


class Access(NamedTuple):
    event: Event
    path: Hashable
    writes: bool


def accesses_in(trace: Trace) -> Iterator[Access]:
    ops = (SAVE, LOAD, UNKNOWN_CALL, *_OPENING, f"{PATH}.read_text", "numpy.load")
    for event in in_order(trace.find(*ops), trace.below("pandas.read_", "transformers.")):
        if found := _file_of(event):
            (value, node), writes = found
            if is_path(value) or event.op in (SAVE, LOAD):
                yield Access(event, path_key(trace, value, node), writes)


def _file_of(event: Event) -> tuple[Passed, bool] | None:
    given, name = event.passed.positional if event.passed else [], called_name(event)
    callee = event.args.get("callee")
    if event.op in (SAVE, LOAD):
        return Passed(event["f"], event.given.get("f")), event.op == SAVE
    if name in ("write_text", "write_bytes", "read_text", "read_bytes"):
        path = Passed(callee.receiver) if isinstance(callee, Bound) else next(iter(given), None)
        return (path, name.startswith("write")) if path else None
    if name == "open" and given and event.passed and not isinstance(callee, Bound):
        mode = event.passed.keywords.get("mode") or (
            given[1] if len(given) > 1 else Passed(Const("r"))
        )
        letters = as_text(mode.value)
        return (given[0], letters[0] == "w") if letters and letters[0] in "rw" else None
    position = _WRITING.get(name, 0 if name in _READING else None)
    return (
        (given[position], name in _WRITING)
        if position is not None and position < len(given)
        else None
    )

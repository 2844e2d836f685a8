"""Count where the model goes dark on some code: python scripts/unknowns.py PATH...

It lists the calls that are not modelled, and why the unknown operands of tensor operations are
unknown. Each place counts once. Model next what stands at the top.
"""

import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from torchlint.domain.events import UNKNOWN_CALL, Event
from torchlint.domain.objects import Bound, Function
from torchlint.domain.values import Api, Symbol
from torchlint.engine.analysis import trace_of
from torchlint.engine.runtime import with_room
from torchlint.facts.trace import identity
from torchlint.libraries.tables import library
from torchlint.project.loader import Project

SHOWN = 60


def _causes(event: Event) -> Iterator[tuple[str, str]]:
    if event.op == UNKNOWN_CALL:
        callee = event["callee"]
        callee = callee.callee if isinstance(callee, Bound) else callee
        if isinstance(callee, Function):
            yield "calls", "a project function, past the budget"
        elif isinstance(callee, Symbol):
            yield "calls", f"`{callee.name}` ({callee.reason.value})"
        elif isinstance(callee, Api) and (
            callee.name.startswith("torch") or not library().is_harmless(callee.name)
        ):
            yield "calls", callee.name
    elif event.op.startswith("torch."):
        for operand in map(identity, event.inputs):
            if isinstance(operand, Symbol) and operand.kind is None:
                yield "operands", operand.reason.value


def main(roots: list[Path]) -> None:
    counts: dict[str, Counter[str]] = {"calls": Counter(), "operands": Counter()}
    for path in (file for root in roots for file in [root, *root.rglob("*.py")] if file.is_file()):
        project = Project()
        if module := project.load(path.absolute()):
            events = trace_of(module, project).events
            own = (each for each in events if each.node.source is module.source)
            for _, (table, cause) in {(e.node, found) for e in own for found in _causes(e)}:
                counts[table][cause] += 1
    for table, found in counts.items():
        print(f"unknown {table}: {found.total()}")
        for cause, count in found.most_common(SHOWN):
            print(f"{count:7} {cause}")


if __name__ == "__main__":
    with_room(lambda: main([Path(each) for each in sys.argv[1:]]))

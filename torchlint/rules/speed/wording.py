"""The places that the findings of this family point to."""

from torchlint.domain.events import Loop
from torchlint.rules.finding import Step
from torchlint.syntax import ir


def loop_step(loop: Loop) -> tuple[Step, ...]:
    node = loop.node
    return (Step(node.iterable, "the loop over batches"),) if isinstance(node, ir.For) else ()

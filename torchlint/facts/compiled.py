"""What runs under `torch.compile`."""

from torchlint.domain.events import Event, Region
from torchlint.domain.values import Bound, Function, Instance, Value
from torchlint.facts.control import calls_around
from torchlint.facts.trace import Trace
from torchlint.libraries.pytorch.compiling import COMPILE


def may_be_compiled(trace: Trace, event: Event) -> bool:
    calls = calls_around(event)
    return any(_covers(each, call) for each in trace.find(COMPILE) for call in calls)


def _covers(compiling: Event, call: Region) -> bool:
    decorators = call.function.node.decorators if call.function else []
    if "model" not in compiling.given and compiling.node in decorators:
        return True
    return _may_run(compiling["model"], call) and compiling.index < call.start


def _may_run(compiled: Value, call: Region) -> bool:
    if isinstance(compiled, Bound):
        return _may_run(compiled.callee, call)
    if isinstance(compiled, Function):
        return call.function is not None and call.function.node is compiled.node
    return call.receiver is compiled if isinstance(compiled, Instance) else True

"""Starting a function in other processes."""

from torchlint.domain.library import LIBRARY, Call
from torchlint.domain.objects import Arguments, Passed
from torchlint.domain.values import NONE, Value
from torchlint.libraries.pytorch.distributed.ranks import PROCESS, number_of

SPAWN, SET_START_METHOD = "torch.multiprocessing.spawn", "multiprocessing.set_start_method"

LIBRARY.add(f"{SET_START_METHOD} torch.{SET_START_METHOD}", "method", lambda _: NONE)


@LIBRARY.row(SPAWN, "fn, args=()")
def _spawn(call: Call) -> Value:
    rest = call.iterate(call["args"])
    arguments = Arguments(
        [Passed(number_of(call, PROCESS))], unplaced=None if rest.exact else rest.values
    )
    arguments.positional += (Passed(call.store.view(each)) for each in rest.values if rest.exact)
    call.host.call(call["fn"], arguments, call.node)
    return NONE

"""The primitives with which summaries call the user's methods."""

from torchlint.domain.library import LIBRARY, Call
from torchlint.domain.objects import (
    Arguments,
    Bound,
    Class,
    Function,
    Instance,
    Wrapped,
    mapping_of,
)
from torchlint.domain.tensors import presumed
from torchlint.domain.values import FALSE, NONE, TRUE, Cell, Items, Symbol, Value
from torchlint.libraries.pytorch.nn.module import TRAINING, modules
from torchlint.libraries.stdlib.exact import entry
from torchlint.libraries.summaries import PRIMITIVES

HOOK = f"{PRIMITIVES}.hook"


def own_member(owner: Value, name: str) -> Value | None:
    """What one of the project's classes gives an object, or a class, under a name."""
    lineage = (owner, *owner.lineage) if isinstance(owner, (Instance, Class)) else ()
    return next((e.slots[name] for e in lineage if isinstance(e, Class) and name in e.slots), None)


def definition_of(member: Value | None) -> Function | None:
    while isinstance(member, (Wrapped, Bound)):
        member = member.callee
    return member if isinstance(member, Function) else None


@LIBRARY.row(HOOK, "owner, name, *arguments, otherwise=None", keeps_choices=True)
def _hook(call: Call) -> Value:
    """A hook may leave out its last parameters."""
    owner, name = call["owner"], call.text("name") or ""
    if not (member := own_member(owner, name)):
        is_known = owner == NONE or (
            isinstance(owner, Instance) and LIBRARY.knows_all(owner.lineage)
        )
        return call["otherwise"] if is_known or "otherwise" in call.event.given else call.unknown()
    given = list(call.iterate(call["arguments"]).values)
    if function := definition_of(member):
        kinds = [each.kind for each in function.node.parameters]
        given = given if "*" in kinds else given[: max(kinds.count("positional") - 1, 0)]
    return call.host.call(
        call.host.attribute(owner, name, call.node), Arguments.of(*given), call.node
    )


@LIBRARY.row(f"{PRIMITIVES}.overrides", "owner, name", keeps_choices=True)
def _overrides(call: Call) -> Value:
    return TRUE if own_member(call["owner"], call.text("name") or "") else FALSE


@LIBRARY.row(f"{PRIMITIVES}.modes_of", "model")
def _modes_of(call: Call) -> Value:
    found = ((each, each.slots.get(TRAINING, call.unknown("bool"))) for each in modules(call.owner))
    return Items(tuple(map(Items, found)))


@LIBRARY.row(f"{PRIMITIVES}.restore", "modes")
def _restore(call: Call) -> Value:
    for pair in call.iterate(call["modes"]).values:
        if isinstance(pair, Items) and isinstance(module := pair.values[0], Cell):
            call.store.write(module, TRAINING, pair.values[1])
    return NONE


LIBRARY.packages.add("torchlint")


@LIBRARY.row(f"{PRIMITIVES}.loss_in", "result")
def _loss_in(call: Call) -> Value:
    result = call["result"]
    loss = entry(mapping, "loss") if (mapping := mapping_of(result)) else result
    loss = loss.slots.get("loss", loss) if isinstance(loss, Symbol) else loss
    return loss if loss and (presumed(loss) or isinstance(loss, Symbol)) else call.unknown()

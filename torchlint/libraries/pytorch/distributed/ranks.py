"""Ranks, and the process group.

A job either has one process and no launcher, or several ranks. So `world_size > 1`, `rank != -1`
and `"RANK" in os.environ` are all the same test.
"""

from functools import partial

from torchlint.domain.join import members
from torchlint.domain.library import LIBRARY, Call, Transfer
from torchlint.domain.slots import AS_INT, SWITCHED
from torchlint.domain.values import (
    FALSE,
    NONE,
    TRUE,
    Const,
    Items,
    Predicate,
    Reason,
    Symbol,
    Value,
    as_text,
)
from torchlint.libraries.stdlib.environment import OF_THE_LAUNCHER

PACKAGE = "torch.distributed"
START, GET_RANK = f"{PACKAGE}.init_process_group", f"{PACKAGE}.get_rank"
# A process's number is one that the program hands out itself, as `spawn` does.
RANK, LOCAL_RANK, PROCESS, WORLD_SIZE = "rank", "local rank", "process", "world size"
HAS_GROUP = "<process group>"  # a slot of `Store.lasting`, and a key of `Event.args`
_ROLE = "<role in the job>"
_VARIABLES = {
    RANK: "RANK SLURM_PROCID OMPI_COMM_WORLD_RANK",
    LOCAL_RANK: "LOCAL_RANK SLURM_LOCALID OMPI_COMM_WORLD_LOCAL_RANK",
    WORLD_SIZE: "WORLD_SIZE SLURM_NTASKS OMPI_COMM_WORLD_SIZE",
}


def role_of(value: Value) -> str | None:
    return as_text(value.slots.get(_ROLE, NONE)) if isinstance(value, Symbol) else None


def give_role(call: Call, number: Symbol, role: str, idle: Value) -> Symbol:
    """`idle` is its value where there is no launcher."""
    least = Const(2 if role == WORLD_SIZE else 0)
    number.slots.update({_ROLE: Const(role), SWITCHED: Items((call.store.has_ranks, idle, least))})
    return number


def number_of(call: Call, role: str, idle: Const | None = None) -> Value:
    idle = idle or Const(int(role == WORLD_SIZE))
    made = give_role(call, Symbol(Reason.OPTION, "int", name=role), role, idle)
    return call.store.has_ranks.slots.setdefault(f"{role} {idle.value}", made)


def asking(role: str) -> Transfer:
    return lambda call: number_of(call, role)


def asking_if_first(role: str) -> Transfer:
    return lambda call: Predicate("in", (number_of(call, role), Const(0)))


def _variable(role: str, call: Call) -> Value:
    default = str(getattr(call["default"], "value", ""))
    idle = Const(int(default)) if default.removeprefix("-").isdecimal() else None
    text = Symbol(Reason.OPTION, name=call.text("name") or "")
    text.slots[AS_INT] = number_of(call, role, idle)
    return text


def _has_group(call: Call) -> Value:
    return call.store.view(call.store.lasting.slots.get(HAS_GROUP, call.store.has_ranks))


def needs_group(call: Call) -> None:
    call.event.args[HAS_GROUP] = _has_group(call)


def may_start_group(call: Call) -> None:
    """A framework starts one if the job needs it."""
    if HAS_GROUP not in call.store.lasting.slots:
        call.store.lasting.slots[HAS_GROUP] = Symbol(Reason.OPTION, "bool", name="a process group")


def _set_group(call: Call, state: Value) -> None:
    call.store.lasting.slots.setdefault(HAS_GROUP, call.store.has_ranks)
    call.store.write(call.store.lasting, HAS_GROUP, state)


@LIBRARY.row(START, "backend=None, init_method=None, timeout=None, world_size=-1, rank=-1")
def _start(call: Call) -> Value:
    rank = call["rank"]
    if isinstance(rank, Symbol) and not any(map(role_of, members(rank))):
        rank.slots[_ROLE] = Const(PROCESS)
    _set_group(call, TRUE)
    return NONE


@LIBRARY.row(f"{PACKAGE}.init_device_mesh deepspeed.init_distributed", "")
def _start_for_a_mesh(call: Call) -> Value:
    _set_group(call, TRUE)
    return Symbol(Reason.CALL, origin=call.event)


@LIBRARY.row(f"{PACKAGE}.destroy_process_group", "group=None")
def _end(call: Call) -> Value:
    if call.is_none("group"):
        _set_group(call, FALSE)
    return NONE


def _in_the_world(role: str, call: Call) -> Value:
    needs_group(call)
    return number_of(call, role) if call.is_none("group") else call.unknown("int")


LIBRARY.add(GET_RANK, "group=None", partial(_in_the_world, RANK))
LIBRARY.add(f"{PACKAGE}.get_world_size", "group=None", partial(_in_the_world, WORLD_SIZE))
LIBRARY.add(f"{PACKAGE}.get_node_local_rank", "", asking(LOCAL_RANK))
LIBRARY.add(f"{PACKAGE}.is_initialized", "", _has_group)
LIBRARY.add(f"{PACKAGE}.is_available", "", lambda _: TRUE)
LIBRARY.add(f"{PACKAGE}.is_torchelastic_launched", "", lambda call: call.store.has_ranks)
for _name in ("device_mesh", "distributed_c10d"):
    LIBRARY.aliases[f"{PACKAGE}.{_name}"] = PACKAGE
for _role, _names in _VARIABLES.items():
    OF_THE_LAUNCHER.update(dict.fromkeys(_names.split(), partial(_variable, _role)))

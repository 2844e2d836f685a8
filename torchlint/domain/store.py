"""The heap along the current path.

There is one copy of every cell. Writes are journalled, so trying a branch and undoing it costs
only what the branch wrote.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import reduce
from itertools import filterfalse
from operator import or_
from typing import Any, TypeVar

from torchlint.domain import guards
from torchlint.domain.assumptions import Assumption, Premises
from torchlint.domain.join import blur, join, join_items
from torchlint.domain.slots import CONTENT, NOW, PREFIX, SWITCHED
from torchlint.domain.tensors import Device, Place, Tensor, current
from torchlint.domain.values import (
    ALWAYS,
    FALSE,
    MISSING,
    NONE,
    TRUE,
    Api,
    Cell,
    Choice,
    Const,
    Container,
    Guard,
    Items,
    Reason,
    Symbol,
    Value,
    as_int,
)

C = TypeVar("C", bound=Cell)
Slot = tuple[Cell, str]
Changes = dict[Slot, tuple[Value, Value]]  # each slot's old and new value
History = dict[Slot, dict[int, Value]]  # the values that each slot took, by their identity
Arm = tuple[Guard, Callable[[], Value | None]]

GRAD_MODE = "<grad mode>"  # a slot of `Store.ambient`: whether autograd records
GRADIENTS = "<gradients>"  # a slot of `Store.lasting`: what last happened to any gradient


@dataclass(slots=True)
class Path:
    """One way through some code: when it is taken, what it wrote, and what it gave."""

    guard: Guard
    changes: Changes
    value: Value = NONE


class Store:
    def __init__(self, premises: Premises | None = None, is_exact: bool = False) -> None:
        # Whether to follow just the run that the defaults give, and that one to the last layer.
        self.is_exact = is_exact
        self.premises = premises or Premises()
        # The tensors and unknowns that the rows now running have made or changed.
        self.fresh: list[Tensor | Symbol] = []
        self.guard: Guard = ALWAYS
        self.has_gpu = Symbol(Reason.OPTION, "bool", name="a GPU is available")
        # The conditions that put the program on a GPU. Where paths meet, only those that agree
        # with it go on, so what must fail on a GPU machine is seen on a laptop.
        self.gpu_world: dict[Value, bool] = {}
        if self.trusts(Assumption.GPU_MACHINE):
            self.gpu_world[self.has_gpu] = True
        # Whether a launcher has started several processes. Each test of that asks this one symbol.
        self.has_ranks = Symbol(Reason.OPTION, "bool", name="the job is distributed")
        if is_exact:
            self.has_gpu.default, self.has_ranks.default = TRUE, FALSE
        self.given_up = 0  # counts the paths left out for that, which differed in more than devices
        self._outcomes_on_gpu: dict[Value, bool | None] = {}
        self.ambient = Cell()
        self.ambient.slots[GRAD_MODE] = TRUE
        self.lasting = Cell()  # unlike `ambient`, no context restores it
        self.lasting.slots[GRADIENTS] = NONE
        self._journal: list[tuple[Cell, str, Value]] = []
        self.epoch = 0  # counts the forks
        self._epochs_apart: set[int] = set()  # what is made in them outlasts each entry point
        self._doubted: dict[tuple[Value, bool], int] = {}
        self._weighed: tuple[Guard, int] = ALWAYS, 0
        # Beside each answer stand its two guards, so that their identities are not used again.
        self._allowed: dict[tuple[int, int], tuple[bool, Guard, Guard]] = {}
        self._watched: list[tuple[Cell, str, Value]] | None = None

    def trusts(self, assumption: Assumption) -> bool:
        return assumption in self.premises.trusted

    def make_option(self, option: Symbol, spelling: str = "") -> Symbol:
        """Sizes that are computed from its default rest on that default."""
        if not self.trusts(Assumption.OPTION_DEFAULT):
            option.default = None
        elif as_int(option) is not None:
            option.assumes |= self.premises.mask(Assumption.OPTION_DEFAULT, spelling or option.name)
        return option

    def new(self, cell: C) -> C:
        cell.epoch, cell.guard = self.epoch, self.guard
        return cell

    def write(self, cell: Cell, key: str, value: Value) -> None:
        if cell.epoch != self.epoch:  # a cell made since the last fork is on this path alone
            self._journal.append((cell, key, cell.slots.get(key, MISSING)))
            if self._watched is not None:
                self._watched.append((cell, key, value))
        if value is MISSING:
            cell.slots.pop(key, None)
        else:
            cell.slots[key] = value

    def view(self, value: Value) -> Value:
        """A stored value as it is now, on this path."""
        if type(value) is Tensor:
            return value.identity.slots.get(NOW, value)
        if type(value) is not Symbol and type(value) is not Choice:
            return value
        if self.is_exact and type(value) is Symbol and value.default not in (None, NONE):
            return value.default or value
        if type(value) is Choice:
            live = [each for each in value.alternatives if self.allows(each[0])]
            live = [each for each in live if self.on_gpu_path(each[0])] or live
            if len(live) == 1:
                value = live[0][1]
            elif len(live) < len(value.alternatives):
                value = join(live) if live else blur(value.alternatives)
        return current(value)

    def allows(self, guard: Guard) -> bool:
        """Whether it might hold on this path."""
        key = id(guard), id(self.guard)
        if key not in self._allowed:
            self._allowed[key] = guards.compatible(guard, self.guard), guard, self.guard
        return self._allowed[key][0]

    def decide(self, value: Value) -> bool | None:
        if type(value) is Const:
            return bool(value.value)
        if type(value) is Symbol and value.kind == "bool" and not (value.menus or self.is_exact):
            return self.guard.get(value)
        return guards.decide(guards.condition(self.view(value)), self.guard)

    def on_gpu_path(self, guard: Guard) -> bool:
        outcomes = self._outcomes_on_gpu
        for test, held in guard.items():
            if test not in outcomes:
                outcomes[test] = guards.decide(test, self.gpu_world)
            if outcomes[test] is (not held):
                return False
        return True

    def doubt(self, test: Value, outcome: bool, assumption: Assumption) -> None:
        """Whatever happens where a test has this outcome rests on an assumption."""
        self._doubted[test, outcome] = self.premises.mask(assumption)
        self._weighed = ALWAYS, 0

    def assumed_of(self, guard: Guard) -> int:
        if not self._doubted:
            return 0
        if guard is not self._weighed[0]:  # mostly the same guard is asked about many times
            masks = filter(None, map(self._doubted.get, guard.items()))
            self._weighed = guard, reduce(or_, masks, 0)
        return self._weighed[1]

    def update(self, tensor: Tensor, **facts: Any) -> Tensor:
        """Change a tensor for everyone who holds it."""
        if not tensor.merged and _ALIASES not in tensor.identity.slots:
            return self._set_now(tensor, tensor.but(**facts))
        shared = {name: facts[name] for name in facts.keys() & _SHARED_FACTS}
        joined = _joined_in(tensor) if shared else []
        aliases = tensor.identity.slots.get(_ALIASES) if shared else None
        for number, other in enumerate(map(current, (*joined, *getattr(aliases, "values", ())))):
            if isinstance(other, Tensor) and other.identity is not tensor.identity:
                is_sure = tensor.stands_for_each and number < len(joined)
                self._set_now(other, other.but(**shared) if is_sure else _perhaps(other, shared))
        return self._set_now(tensor, tensor.but(**facts))

    def may_be_one(self, first: Tensor, second: Tensor) -> None:
        """A later change to either may or may not be a change to the other."""
        for own, other in ((first, second), (second, first)):
            known = getattr(own.identity.slots.get(_ALIASES), "values", ())
            own.identity.slots[_ALIASES] = Items((*known[-_MAX_ALIASES:], other))

    def _set_now(self, old: Tensor, new: Tensor) -> Tensor:
        old.identity.slots.setdefault(NOW, old)
        self.write(old.identity, NOW, new)
        self.fresh.append(new)
        return new

    @property
    def position(self) -> int:
        """A point in the journal, to measure changes from."""
        return len(self._journal)

    def fork(self) -> int:
        """Like `position`, but every later write to today's cells is recorded."""
        self.epoch += 1
        return len(self._journal)

    def changes(self, position: int) -> Changes:
        return {
            (cell, key): (old, cell.slots.get(key, MISSING))
            for cell, key, old in reversed(self._journal[position:])
        }

    def undo(self, position: int) -> None:
        for cell, key, old in reversed(self._journal[position:]):
            if old is MISSING:
                cell.slots.pop(key, None)
            else:
                cell.slots[key] = old
        del self._journal[position:]

    def retire(self, cell: Cell, position: int) -> None:
        """A cell that was made after `position` will not be read again, so no path must keep it."""
        if len(self._journal) > position:
            self._journal[position:] = [e for e in self._journal[position:] if e[0] is not cell]

    def path(self, position: int, value: Value = NONE) -> Path:
        return Path(self.guard, self.changes(position), value)

    @contextmanager
    def scratch(self) -> Iterator[None]:
        """Afterwards the older cells are as before; those made inside keep their state."""
        position, guard, epoch = self.fork(), self.guard, self.epoch
        yield
        apart = self._epochs_apart
        self._journal[position:] = [
            e for e in self._journal[position:] if e[0].epoch < epoch or e[0].epoch in apart
        ]
        self.undo(position)
        self.guard = guard

    @contextmanager
    def apart(self) -> Iterator[None]:
        """Run something that belongs to no path, such as an import. It is never undone."""
        saved = self._journal, self.guard, self.ambient, self._watched
        self._journal, self.guard, self.ambient, self._watched = [], ALWAYS, Cell(), None
        self.ambient.slots[GRAD_MODE] = TRUE
        self.fork()
        first = self.epoch
        yield
        self._epochs_apart.update(range(first, self.epoch + 1))
        self._journal, self.guard, self.ambient, self._watched = saved
        self.fork()

    @contextmanager
    def watching(self) -> Iterator[History]:
        """Afterwards the result holds every value that today's cells were given meanwhile."""
        self.fork()
        outer, epoch, history = self._watched, self.epoch, History()
        writes = self._watched = []
        yield history
        writes = [each for each in writes if each[0].epoch < epoch]
        self._watched = outer
        if outer is not None:
            outer += writes
        for cell, key, value in writes:
            history.setdefault((cell, key), {})[id(value)] = value

    def interrupt(self, history: History) -> None:
        """Take the state at any moment of a history. Its writes must have been undone."""
        for (cell, key), values in history.items():
            old = cell.slots.get(key) or cell.unset(key)
            taken = (old, *values.values())
            found = [(ALWAYS, each if key == NOW else current(each)) for each in taken]
            self.write(cell, key, _join_slot(cell, key, found))

    def explore(self, arms: Sequence[Arm]) -> Value | None:
        """Run each arm under its guard, and merge them. `None` is an arm that does not go on."""
        before, paths = self.guard, []
        for guard, run in arms:
            position = self.fork()
            self.guard = {**before, **guard}
            value = run()
            if value is not None:
                paths.append(self.path(position, value))
            self.undo(position)
        self.guard = before
        if len(paths) == 1:
            self.guard = paths[0].guard
        return self.merge(paths) if paths else None

    def merge(self, paths: list[Path]) -> Value:
        """Go on from several paths at once. Their changes must have been undone."""
        self.epoch += 1
        if len(paths) == 1:
            for (cell, key), (_, new) in paths[0].changes.items():
                self.write(cell, key, MISSING if new is cell and key == NOW else new)
            return paths[0].value
        if all(path.value is NONE and not path.changes for path in paths):
            return NONE
        sides = [(self._own(path), path) for path in paths]
        if self.gpu_world:
            self._prefer_gpu(sides)
            kept = [each for each in sides if self.on_gpu_path(each[0])] or sides
            if len(kept) < len(sides):
                self.given_up += any(_differ(kept[0][1], path) for _, path in sides)
            sides = kept
        olds = {slot: change[0] for _, path in sides for slot, change in path.changes.items()}
        for slot, old in olds.items():
            cell, key = slot
            found = []
            for guard, path in sides:
                if change := path.changes.get(slot):
                    found.append((guard, change[1], path))
                elif not (cell.guard and guards.contradict(guard, cell.guard)):
                    found.append((guard, cell.unset(key) if old is MISSING else old, path))
            self.write(cell, key, _join_slot(cell, key, _as_left(found)))
        return join(_as_left([(guard, path.value, path) for guard, path in sides]))

    def _own(self, path: Path) -> Guard:
        return {test: path.guard[test] for test in filterfalse(self.guard.__contains__, path.guard)}

    def _asks_a_rank(self, guard: Guard) -> bool:
        """Both sides of such a test may run on a GPU, each in its own process."""
        asked = (each for test in guard for each in guards.subjects(test))
        return any(e is self.has_ranks or SWITCHED in getattr(e, "slots", ()) for e in asked)

    def _prefer_gpu(self, sides: list[tuple[Guard, Path]]) -> None:
        """Learn which options mean "use the GPU", from a path that does where another does not."""
        for guard, path in sides:
            values = [path.value, *[new for _, new in path.changes.values()]]
            if Place.GPU not in map(_place, values):
                continue
            if not guard or not self.on_gpu_path(path.guard) or self._asks_a_rank(guard):
                continue
            if not (guards.is_free(guard) or _names_gpu(path) or _is_plain_switch(guard)):
                continue
            others = [other for _, other in sides if other is not path]
            moved = any(_is_moved(path.value, other.value) for other in others)
            if moved or any(
                _is_moved(new, other.changes.get(slot, (old, old))[1])
                for slot, (old, new) in path.changes.items()
                # What is made on this path alone says nothing about the other.
                if _place(new) is Place.GPU and guard.keys().isdisjoint(slot[0].guard)
                for other in others
                if old is not MISSING or slot in other.changes
            ):
                self.gpu_world.update(guard)
                self._outcomes_on_gpu.clear()
                for test, held in guard.items():  # that path's state is given up for this one's
                    self.doubt(test, not held, Assumption.OFF_THE_GPU_PATH)
                return


_SHARED_FACTS = frozenset({"shape", "device", "dtype", "requires_grad"})
_ALIASES, _MAX_ALIASES = "<aliases>", 8


def _perhaps(tensor: Tensor, changes: dict[str, Any]) -> Tensor:
    """What is known of a tensor that may have had these changes."""
    facts = {name: None for name, new in changes.items() if new != getattr(tensor, name)}
    shape = {"shape": tensor.shape.join(changes["shape"])} if "shape" in changes else {}
    return tensor.but(**(facts | shape))


def _place(value: Value) -> Place | None:
    if type(value) is Tensor:
        return value.device
    if type(value) is Device:
        return value.place
    name = value.slots.get(PREFIX) if type(value) is Symbol else value
    text = name.value if type(name) is Const else None
    return Place.GPU if type(text) is str and text.partition(":")[0] in ("cuda", "mps") else None


def _is_moved(value: Value, elsewhere: Value) -> bool:
    """Whether one path has on the GPU what another has not. A result computed there is no move."""
    if _place(value) is not Place.GPU or _place(elsewhere) is Place.GPU:
        return False
    if not isinstance(value, Tensor) or _place(elsewhere) is Place.CPU:
        return True
    made = value.origin
    return made is not None and made.name in ("to", "cuda") and type(elsewhere) is not Const


def _differ(one: Path, other: Path) -> bool:
    """Whether two paths leave something different, other than a device."""
    olds = {slot: old for path in (one, other) for slot, (old, _) in path.changes.items()}
    left = (
        [path.changes.get(slot, (old, old))[1] for path in (one, other)]
        for slot, old in olds.items()
    )
    return not all(_is_alike(*pair) for pair in ([one.value, other.value], *left))


def _is_alike(one: Value, other: Value) -> bool:
    if type(one) is Tensor and type(other) is Tensor:
        return (one.shape, one.dtype) == (other.shape, other.dtype)
    if type(one) is Api and type(other) is Api:
        return one.name.replace(".cuda.", ".") == other.name.replace(".cuda.", ".")
    is_set_once = MISSING in (one, other)
    return is_set_once or one == other or Place.GPU in (_place(one), _place(other))


def _is_plain_switch(guard: Guard) -> bool:
    """As `if args.cuda:`, where a caller hands `args` over."""
    return all(type(test) is Symbol and test.reason is Reason.PARAMETER for test in guard)


def _names_gpu(path: Path) -> bool:
    """Whether it picks a GPU by name, as in `"cuda" if config["gpu"] else "cpu"`."""
    values = (path.value, *(new for _, new in path.changes.values()))
    return len(values) <= 4 and any(
        type(v) is not Tensor and _place(v) is Place.GPU for v in values
    )


def _as_left(found: list[tuple[Guard, Value, Path]]) -> list[tuple[Guard, Value]]:
    """Different tensors are joined as each path left them, with its changes in place."""
    if len({each.identity for _, each, _ in found if type(each) is Tensor}) < 2:
        return [(guard, value) for guard, value, _ in found]
    return [(guard, _left_by(path, value)) for guard, value, path in found]


def _left_by(path: Path, value: Value) -> Value:
    change = path.changes.get((value.identity, NOW)) if type(value) is Tensor else None
    return change[1] if change and change[1] is not MISSING else current(value)


def _join_slot(cell: Cell, key: str, found: list[tuple[Guard, Value]]) -> Value:
    if key == NOW and any(value is cell for _, value in found):
        return MISSING  # a symbol that only some paths showed to be a tensor stays itself
    if key == CONTENT and len(found) > 1:
        runs = [(guard, value) for guard, value in found if isinstance(value, Items)]
        return join_items(runs, keyed=isinstance(cell, Container) and cell.kind == "dict")
    return join(found)


def _joined_in(tensor: Tensor) -> list[Value]:
    """All that a tensor is one of, and the joins in between."""
    found: dict[int, Value] = {}
    pending = [each for _, each in tensor.merged]
    for each in pending:
        if id(each) not in found:
            found[id(each)] = each
            pending += (inner for _, inner in getattr(each, "merged", ()))
    return list(found.values())

"""What a snippet does when something is missing, and where its loops end."""

import ast
import builtins
import sys
import time
from collections.abc import Iterable, Iterator
from types import FrameType
from typing import Any

from .forgiving import Pattern, Program, Statement
from .guards import Blocked
from .inert import INERT, REPORTERS
from .ledger import FACTS, LEDGER
from .mirror import Mirror
from .missing import MissingPackages
from .omissions import only_reports, weigh_failure, weigh_missing_package
from .plan import Snippet, needs_ranks
from .probes.probe import names_a_stand_in, summary
from .session import Hooks, Session
from .standins import Unknown, UnknownShape, from_fact, holds_weights

_NEVER_FORGIVEN = (StopIteration, GeneratorExit, KeyboardInterrupt, RecursionError, MemoryError)
_PROTOCOL = {"__getattr__": AttributeError, "__getitem__": IndexError}
_MISSING = (ImportError, OSError, EOFError)
_MOST_FAILURES = 2000
_FULL_OPERATIONS = 30_000  # calls of torch, within which every loop runs to its end
_FULL_PASSES = 150  # likewise backward passes, in a job of two ranks
_FEW_PASSES = 3
_SLOW_LOOP = 0.15  # of the time limit


class _Loop:
    """Once the run has grown long, a loop that runs a model or is slow gets a few passes."""

    def __init__(self, session: Session, statement: Statement, seconds: float) -> None:
        self.session, self.statement = session, statement
        self.passes, self.work = 0, session.work
        self.deadline = time.monotonic() + seconds * _SLOW_LOOP
        self.is_in_model = session.inside_modules > 0

    def goes_on(self) -> bool:
        self.passes += 1
        if self.passes <= _FEW_PASSES:
            return True
        trains = self.session.work > self.work and not self.is_in_model
        is_long = LEDGER.cut or self.session.operations > _FULL_OPERATIONS
        is_late = time.monotonic() > self.deadline
        if needs_ranks(self.session.plan):  # both must leave a loop at the same pass
            is_long, is_late = self.session.backward_passes > _FULL_PASSES, False
        if not (trains and is_long) and not is_late:
            return True
        LEDGER.cut = True
        LEDGER.note(what := f"the later passes of the loop at {self.statement.where}")
        LEDGER.guess(what, "value", *["shape"] * self.statement.collects)
        if not trains or self.is_in_model:  # its passes build something, each its own part
            LEDGER.miss(f"the loop at {self.statement.where} was cut short")
        return False


class Recovery(Hooks):
    def __init__(
        self, session: Session, snippet: Snippet, program: Program, mirror: Mirror | None
    ) -> None:
        super().__init__(session)
        self.snippet, self.program, self.mirror = snippet, program, mirror
        self.packages = MissingPackages()
        self.failures = 0
        self.last_was_missing = True
        self.whiles: dict[int, _Loop] = {}
        self.outcomes: dict[int, set[bool]] = {}  # of each `if`
        sys.meta_path.append(self.packages)

    def forgives(self, number: int) -> bool:
        """Whether to go on after the exception that is being handled."""
        error, frame = sys.exc_info()[1], sys._getframe(1)
        assert error is not None
        statement = self.program.statements[number]
        if isinstance(error, Blocked) and self.mirror:
            self.mirror.stale_since = self.mirror.stale_since or statement.where
        if self._is_expected(error, frame):
            if isinstance(error, Blocked) or names_a_stand_in(error):
                self._leave_out(statement, error, frame)
                LEDGER.guess(f"what the handler of {statement.where} does", *FACTS)
            self.session.caught(error, frame)
            return False
        self.session.failed(error, frame)
        self.failures += 1
        if self.failures > _MOST_FAILURES:
            self.session.finish("too many statements failed")
        self.last_was_missing = isinstance(error, _MISSING)
        if not (statement.is_import and self.packages.supplies(error)):
            self._leave_out(statement, error, frame)
        return True

    def _leave_out(self, statement: Statement, error: BaseException, frame: FrameType) -> None:
        LEDGER.fall_short(f"{statement.where} could not run")
        LEDGER.note(f"{statement.where} ({summary(error, 70)})")
        with self.session.unobserved():
            weigh_failure(statement.node, statement.where, frame, self.session.files)
        LEDGER.omitted.append(statement.text)

    def _is_expected(self, error: BaseException, frame: FrameType | None) -> bool:
        """Whether the program or Python itself deals with it."""
        if isinstance(error, _NEVER_FORGIVEN) or "CUDA error" in str(error):
            return True
        if isinstance(error, SystemExit):
            return not (LEDGER.stand_ins and error.code)
        if frame and isinstance(error, _PROTOCOL.get(frame.f_code.co_name, ())):
            return True
        names = {each.__name__ for each in type(error).__mro__}
        while frame:
            file = self.session.files.get(frame.f_code.co_filename, "")
            for lines, caught in self.program.handled.get(file, ()):
                if frame.f_lineno in lines and names & caught:
                    return True
            frame = frame.f_back
        return False

    def imported(self, module: str, is_used: bool) -> None:
        if self.packages.stands_in_for(module):
            weigh_missing_package(module, is_used)

    def absent(self, number: int, module: str, name: str) -> Unknown:
        """What an import binds that has failed."""
        package = module.partition(".")[0]
        if package not in sys.modules and package not in INERT:
            LEDGER.miss(f"the import at {self.program.statements[number].where} could not run")
        return Unknown(name, package=package or name)

    def undefined(self, number: int) -> Unknown:
        """A function or a class whose definition has failed."""
        name = getattr(self.program.statements[number].node, "name", "")
        return Unknown(name, package=name)

    def unknown(self, number: int) -> Unknown:
        line = self.program.statements[number].lines[0]
        return Unknown(f"the result of line {line}", None, not self.last_was_missing)

    def dropped(self, number: int, result: Any) -> None:
        """A call that is a whole statement is there for what it does."""
        if not isinstance(result, Unknown) or result._package in REPORTERS:
            return
        statement = self.program.statements[number]
        call = getattr(statement.node, "value", None)
        if not isinstance(call, ast.Call) or only_reports([statement.node]):
            return
        # A method of a made-up argument changes that alone. A function may change anything.
        if result._package or (isinstance(call.func, ast.Name) and hasattr(builtins, call.func.id)):
            LEDGER.miss(f"`{statement.text}` could not run")

    def conform(self, number: int, value: Any) -> Any:
        """Give a stand-in the form of the names that it is assigned to, and their facts."""
        statement = self.program.statements[number]
        return self._conformed(statement, statement.pattern, value)

    def _conformed(self, statement: Statement, pattern: Pattern, value: Any) -> Any:
        if isinstance(pattern, list):
            if isinstance(value, Unknown):
                value = [value[index] for index in range(len(pattern))]
            if type(value) in (tuple, list) and len(value) == len(pattern):
                pairs = zip(pattern, value, strict=True)
                return type(value)(self._conformed(statement, *pair) for pair in pairs)
        elif isinstance(value, Unknown) and pattern and not isinstance(value, UnknownShape):
            facts = self.snippet["facts"].get(statement.file, {}).get(str(statement.lines[0]), {})
            fact = facts.get(pattern.rpartition(".")[2]) or {}
            if fact.get("kind") == "tensor" and value._fact.get("device"):
                fact = fact | {"device": value._fact["device"]}
            # Only a loop's items are data as it was read. Other facts are the claims on trial.
            is_computed = value._computed or bool(fact.get("requires_grad"))
            if fact and not isinstance(statement.node, ast.For):
                LEDGER.guess(f"`{pattern}`", "shape", "dtype")
            if fact or not value._fact:
                named = from_fact(pattern, fact, is_computed)
                if isinstance(named, Unknown) and not fact:
                    named.__dict__["_package"] = value._package
                return named
        return value

    def branch(self, number: int, test: Any) -> bool:
        statement = self.program.statements[number]
        if isinstance(test, Unknown):
            return self._guessed_branch(statement)
        outcome = bool(test)
        if statement.is_periodic and LEDGER.cut and statement.wanted is (not outcome):
            LEDGER.note(f"the test at {statement.where}")  # its pass will never come
            outcome = not outcome
        if statement.may_change and not self.session.inside_modules:
            is_repeated = number in self.outcomes
            (seen := self.outcomes.setdefault(number, set())).add(outcome)
            if len(seen) == 2:
                LEDGER.waiting.pop(number, None)
            elif (is_repeated or LEDGER.cut) and statement.matters(not outcome):
                LEDGER.waiting[number] = f"the other branch at {statement.where}"
        return outcome

    @staticmethod
    def _guessed_branch(statement: Statement) -> bool:
        LEDGER.note(what := f"the test at {statement.where}")
        if statement.wanted is not None:
            LEDGER.guess(what, "value")
        elif statement.matters(True) or statement.matters(False):
            LEDGER.miss(f"{what} had to be guessed")
        return bool(statement.wanted)

    def passes(self, number: int, iterable: Iterable[Any]) -> Iterator[Any]:
        statement, loop = self.program.statements[number], self._loop(number)
        for item in self._items(number, iterable):
            # Each module is a case of its own, where one batch is like another.
            if not holds_weights(item) and not loop.goes_on():
                return
            yield self._conformed(statement, statement.pattern, item)

    def _items(self, number: int, iterable: Iterable[Any]) -> Iterator[Any]:
        statement, is_empty = self.program.statements[number], True
        try:
            for item in iterable:
                is_empty = False
                yield item
        except Exception:
            if not self.forgives(number):
                raise
        else:
            if not (is_empty and statement.leads_on and LEDGER.stand_ins):
                return
            LEDGER.note(f"the items of the loop at {statement.where}")
        yield from Unknown(f"the items at line {statement.lines[0]}")

    def _loop(self, number: int) -> _Loop:
        return _Loop(self.session, self.program.statements[number], self.snippet["seconds"])

    def start(self, number: int) -> None:
        self.whiles[number] = self._loop(number)

    def goes_on(self, number: int) -> bool:
        return self.whiles[number].goes_on()

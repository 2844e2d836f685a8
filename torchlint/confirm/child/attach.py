"""Put the probes into every Python process of the user's own command, as it starts."""

import atexit
import json
import os
import sys
from importlib.machinery import SourceFileLoader
from types import CodeType, ModuleType
from typing import TYPE_CHECKING, Any

from .loading import intercept_imports
from .plan import REFUTED, Answer, Plan
from .resting import Resting

if TYPE_CHECKING:
    from .session import Session

_HANG_SECONDS = 5  # that all ranks must stand still, each in another place


class _Attachment:
    """torch is loaded only once the process shows that it has to do with the findings."""

    def __init__(self, plan: Plan, folder: str, torchlint: int) -> None:
        self.plan, self.answers = plan, os.path.join(folder, "answers")
        self.torchlint, self.resting = torchlint, Resting(folder, torchlint)
        places = (place for each in plan["questions"] for place in each["places"] + each["way"])
        self.files = {place["file"]: place["file"] for place in places}
        self.session: Session | None = None
        self.has_ended = False
        self.is_starting = False
        self.reason: str | None = None

    def report(self, answer: Answer) -> None:
        # Another process of the command may yet run the line, and see more.
        if answer["verdict"] == REFUTED and (self.has_ended or os.getppid() != self.torchlint):
            answer["final"] = False
        with open(self.answers, "ab", buffering=0) as stream:
            stream.write(json.dumps([os.getpid(), answer]).encode() + b"\n")

    def imported(self, module: ModuleType) -> None:
        self.resting.imported(module)
        if module.__name__ == "torch" and (self.plan["simulate"] or self.plan["device"] == "mps"):
            self.start()  # before any file can ask whether there is a GPU

    def start(self) -> None:
        if self.is_starting:
            return
        self.is_starting = True
        from .session import Hooks, Session

        self.session = Session(self.plan, self.files, self.report)
        self.session.start(tolerant=False)
        self.session.join_ranks(os.path.dirname(self.answers), _HANG_SECONDS)
        Hooks(self.session)
        atexit.register(self.finish)

    def finish(self) -> None:
        self.has_ended = True
        if self.session:
            was_stopped = "it was stopped" if self.resting.asked_at else None
            self.session.finish(self.reason or was_stopped)

    def compiled(self, path: str) -> CodeType:
        self.start()
        assert self.session
        self.resting.is_watched = True
        return self.session.compile(path)

    def uncaught(self, kind: type[BaseException], error: BaseException, traceback: Any) -> None:
        if self.session:
            from .probes.probe import summary

            self.session.failed(error)
            self.reason = summary(error)
        sys.__excepthook__(kind, error, traceback)

    def audit(self, event: str, arguments: tuple[Any, ...]) -> None:
        """Python compiles a script without the import system, so a flagged one is run here."""
        if event == "cpython.run_file" and os.path.realpath(arguments[0]) in self.files:
            main = sys.modules["__main__"]
            main.__file__ = os.path.abspath(arguments[0])
            exec(self.compiled(os.path.realpath(arguments[0])), main.__dict__)
            sys.exit()


def attach(folder: str, torchlint: int) -> None:
    """`torchlint` is the process that waits for the answers."""
    with open(os.path.join(folder, "plan.json"), encoding="utf-8") as stream:
        attachment = _Attachment(json.load(stream), folder, torchlint)
    execute = SourceFileLoader.exec_module

    def exec_module(loader: SourceFileLoader, module: ModuleType) -> None:
        execute(loader, module)
        attachment.imported(module)

    SourceFileLoader.exec_module = exec_module  # type: ignore[method-assign,assignment]
    intercept_imports(attachment.files.__contains__, attachment.compiled)
    sys.excepthook = attachment.uncaught
    sys.addaudithook(attachment.audit)

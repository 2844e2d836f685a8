"""One run of the user's code under probes."""

import ast
import builtins
import sys
import traceback
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import CodeType, FrameType
from typing import Any

import torch
from torch.nn.modules import module as modules
from torch.optim import optimizer as optimizers
from torch.overrides import TorchFunctionMode

from .board import BOARD
from .calls import Call
from .fitting import fitted, fitted_inputs
from .gpu import Elsewhere, SimulatedGpu
from .inquiry import Inquiry
from .ledger import LEDGER
from .plan import SIMULATED, STEP, Answer, Plan, needs_ranks
from .probes import PROBES
from .probes.probe import Failure
from .sites import HOOKS, Site, Watch, Witness, locate
from .standins import Unknown
from .uncompiled import keep_wrappers

_STATEMENT = object()  # what a statement gives, in place of a value


class Session:
    """`files` maps the real path of each of the user's files to its name in the plan."""

    def __init__(self, plan: Plan, files: dict[str, str], report: Callable[[Answer], None]) -> None:
        self.plan, self.files, self.report = plan, files, report
        self.sites: list[Site] = []
        self.waypoints: list[Site] = []
        self.owners: list[Inquiry] = []  # of each site
        self.inquiries = [
            Inquiry(each, PROBES, self._answer, self._used_a_gpu) for each in plan["questions"]
        ]
        for inquiry in self.inquiries:
            for place in inquiry.question["places"]:
                as_test = place["role"] == STEP and inquiry.probes[0].watches_tests
                self.sites.append(Site(place, len(self.sites), as_test))
                self.owners.append(inquiry)
                inquiry.sites.append(self.sites[-1])
            for place in inquiry.question["way"]:
                self.waypoints.append(Site(place, len(self.waypoints)))
                inquiry.way.append(self.waypoints[-1])
        self.gpu: Elsewhere | None = None
        self.work = 0  # counts forward and backward passes
        self.operations = self.backward_passes = 0
        self.inside_modules = 0
        self.is_observing = False

    def start(self, tolerant: bool) -> None:
        """With `tolerant`, code that insists on CUDA runs where there is none."""
        device = self.plan["device"]
        if self.plan["simulate"]:
            self.gpu = SimulatedGpu()
        elif device == "mps" or (tolerant and device == "cpu"):
            self.gpu = Elsewhere(device)
        if self.gpu:
            self.gpu.install()
        keep_wrappers()
        _Mode(self).__enter__()
        modules.register_module_forward_pre_hook(self._before_module)
        modules.register_module_forward_hook(self._after_module, always_call=True)
        optimizers.register_optimizer_step_pre_hook(lambda it, *_: self.tell("before_step", it))
        optimizers.register_optimizer_step_post_hook(lambda it, *_: self.tell("after_step", it))
        construct, show = torch.optim.Optimizer.__init__, warnings.showwarning

        def made(optimizer: Any, *args: Any, **kwargs: Any) -> None:
            construct(optimizer, *args, **kwargs)
            self.tell("optimizer_made", optimizer)

        def warned(message: Any, category: type[Warning], *args: Any, **kwargs: Any) -> None:
            self.tell("warned", f"{category.__name__}: {message}")
            show(message, category, *args, **kwargs)

        torch.optim.Optimizer.__init__ = made
        warnings.showwarning = warned

    def join_ranks(self, folder: str, patience: float) -> None:
        """The thread that reports a hang runs while the program's own stands still."""
        if needs_ranks(self.plan):
            BOARD.open(folder, self.files, patience, lambda places: self.tell("hung", places))

    def _before_module(self, module: torch.nn.Module, inputs: tuple[Any, ...]) -> Any:
        self.work += 1
        self.inside_modules += 1
        homes = (each.__module__ for each in type(module).__mro__)
        if self.plan["simulate"] and any(it.startswith("torch.distributed.fsdp") for it in homes):
            LEDGER.guess("the move to the GPU that sharding makes", "device")
        self.tell("module_called", module, inputs)
        return fitted_inputs(module, inputs)

    def _after_module(self, module: torch.nn.Module, inputs: Any, output: Any) -> None:
        self.inside_modules -= 1
        self.tell("module_returned", module, inputs, output)

    def tell(self, event: str, *arguments: Any, only: Inquiry | None = None) -> None:
        """Probes see plain torch: what they do is neither watched nor simulated."""
        if self.is_observing:
            return
        with self.unobserved():
            for inquiry in [only] if only else self.inquiries:
                inquiry.tell(event, *arguments)
        for probe in (each for inquiry in self.inquiries for each in inquiry.probes):
            experiment, probe.experiment = probe.experiment, None
            if experiment:
                experiment()
                self.tell("experimented")

    @contextmanager
    def unobserved(self) -> Iterator[None]:
        was_observing, self.is_observing = self.is_observing, True
        try:
            with torch._C.DisableTorchFunction():
                yield
        finally:
            self.is_observing = was_observing

    def watch(self, tree: ast.Module, file: str) -> Watch:
        def located(sites: list[Site]) -> dict[ast.AST, list[int]]:
            found: dict[ast.AST, list[int]] = {}
            for site in sites:
                if site.place["file"] == file and (node := locate(tree, site)):
                    found.setdefault(node, []).append(site.number)
            return found

        return Watch(located(self.sites), located(self.waypoints))

    def compile(self, path: str) -> CodeType:
        with open(path, "rb") as stream:
            tree = ast.parse(stream.read(), path)
        watch = self.watch(tree, self.files[path])
        Witness({site.statement for site in self.sites}).visit(tree)
        watch.visit(tree)
        return compile(ast.fix_missing_locations(tree), path, "exec", dont_inherit=True)

    def failed(self, error: BaseException, frame: FrameType | None = None) -> None:
        """Show the probes an exception, which has come as far as `frame`."""
        self.tell("failed", self._failure(error, frame))
        self.unwind(frame)

    def caught(self, error: BaseException, frame: FrameType) -> None:
        """An exception that the program deals with is no symptom, and no clean run either."""
        if not isinstance(error, (StopIteration, GeneratorExit, SystemExit)):
            for inquiry in self.inquiries:
                inquiry.note_failure(self._failure(error, frame), "the program caught")
        self.unwind(frame)

    def _failure(self, error: BaseException, frame: FrameType | None) -> Failure:
        outer = reversed(list(traceback.walk_stack(frame.f_back))) if frame and frame.f_back else ()
        stack = [*outer, *traceback.walk_tb(error.__traceback__)]
        places = [
            (self.files[each.f_code.co_filename], line)
            for each, line in stack
            if each.f_code.co_filename in self.files
        ]
        if isinstance(error, SyntaxError) and error.filename in self.files:
            places.append((self.files[error.filename], error.lineno or 0))
        return Failure(error, places)

    def unwind(self, frame: FrameType | None) -> None:
        """An exception has ended the sites that were running in this frame, or further in."""
        outer = {each for each, _ in traceback.walk_stack(frame)} - {frame} if frame else set()
        for site in self.sites:
            if site.frame not in outer:
                site.depth = 0

    def finish(self, reason: str | None = None) -> None:
        """The run is over. `reason` says why, unless the program came to its end."""
        self.is_observing = True
        with torch._C.DisableTorchFunction():
            for inquiry in self.inquiries:
                inquiry.conclude(reason)

    def _answer(self, inquiry: Inquiry, verdict: str, evidence: str, final: bool) -> None:
        self.report(
            Answer(
                number=inquiry.question["number"],
                verdict=verdict,
                evidence=evidence,
                device=self._device(),
                final=final,
                ran_clean=inquiry.ran_clean,
                on_its_way=inquiry.has_run and not inquiry.detour,
                is_hindered=inquiry.obstacle is not None,
                is_partial=LEDGER.unseen is not None,
                stand_ins=list(LEDGER.stand_ins),
                launched=LEDGER.launched,
                files=LEDGER.files,
            )
        )

    def _used_a_gpu(self) -> bool:
        return self.gpu.used if self.gpu else bool(torch.cuda.is_initialized())

    def _device(self) -> str:
        """Where the code really ran: a program may leave a GPU unused."""
        if self.plan["simulate"]:
            return SIMULATED
        if self.gpu:
            return self.gpu.device if self.gpu.used else "cpu"
        return "cuda" if torch.cuda.is_initialized() else "cpu"


class _Mode(TorchFunctionMode):
    def __init__(self, session: Session) -> None:
        super().__init__()
        self.session = session

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        session, call = self.session, Call(func, tuple(args), kwargs or {})
        if any(issubclass(each, Unknown) for each in types) or LEDGER.stand_ins:
            call = fitted(call, self)
        session.operations += 1
        session.work += call.name == "backward"
        session.backward_passes += call.name == "backward"
        session.tell("before", call)
        call.result = session.gpu.run(call) if session.gpu else call.run()
        session.tell("after", call)
        return call.result


class Hooks:
    """What instrumented code calls."""

    def __init__(self, session: Session) -> None:
        self.session = session
        setattr(builtins, HOOKS, self)

    def enter(self, number: int, frame: FrameType | None = None) -> int:
        site = self.session.sites[number]
        if not self.session.is_observing:
            site.depth += 1
            site.frame, site.operands = frame or sys._getframe(1), {}
            self.session.tell("entered", site, only=self.session.owners[number])
        return number

    def operand(self, number: int, key: int | str, value: Any) -> Any:
        site = self.session.sites[number]
        if not self.session.is_observing:
            site.operands[key] = value
            self.session.tell("given", site, key, only=self.session.owners[number])
        return value

    def leave(self, number: int, value: Any) -> Any:
        site = self.session.sites[number]
        if not self.session.is_observing:
            site.runs += 1
            site.value = site.operands.get("value") if value is _STATEMENT else value
            self.session.tell("left", site, only=self.session.owners[number])
            site.depth = max(site.depth - 1, 0)
        return value

    def passed(self, *numbers: int) -> None:
        for number in numbers:
            self.session.waypoints[number].runs += 1

    def witness(self) -> None:
        error = sys.exc_info()[1]
        assert error is not None
        self.session.failed(error, sys._getframe(1))

    @contextmanager
    def during(self, number: int) -> Iterator[None]:
        self.enter(number, sys._getframe(2))
        yield
        self.leave(number, _STATEMENT)

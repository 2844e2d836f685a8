"""Load torch once, then run each snippet in a fork. Requests and replies are lines of JSON.

This process never starts CUDA, which no fork survives. So each snippet has a new context, and a
device-side assert harms no other.
"""

import gc
import importlib
import json
import os
import select
import shutil
import signal
import sys
import tempfile
import time
from contextlib import suppress
from typing import Any

_GRACE_SECONDS = 3  # a snippet stops itself on time, unless it is stuck in native code
_OLDEST_TORCH = 2, 1


def serve(folder: str) -> None:
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)

    def reply(message: Any) -> None:
        print(json.dumps(message), file=replies, flush=True)

    try:
        import torch

        if tuple(map(int, torch.__version__.split(".")[:2])) < _OLDEST_TORCH:
            raise ImportError(f"it has torch {torch.__version__}, and 2.1 is the oldest that works")
    except Exception as error:
        reply({"error": str(error)})
        return
    reply(_in_fork({}, folder, 120))
    for name in ("torch._dynamo", f"{__package__}.snippet"):  # any optimizer loads the first
        with suppress(Exception):
            importlib.import_module(name)
    gc.freeze()
    for line in sys.stdin:
        request = json.loads(line)
        reply(_in_fork(request, folder, request["snippet"]["seconds"] + _GRACE_SECONDS))


def _in_fork(request: dict[str, Any], folder: str, seconds: float) -> Any:
    scratch = tempfile.mkdtemp(dir=folder)
    reader, writer = os.pipe()
    child = os.fork()
    if not child:
        try:
            _start(request, scratch, writer)
        finally:
            os._exit(1)
    os.close(writer)
    try:
        message = _read(reader, time.monotonic() + seconds)
    finally:
        os.kill(child, signal.SIGKILL)
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        os.close(reader)
        shutil.rmtree(scratch, ignore_errors=True)
    if message is None:
        return {"error": f"it took over {seconds - _GRACE_SECONDS:g} s"}
    if message.endswith(b"\n"):
        return json.loads(message)
    cause = signal.Signals(-status).name if status < 0 else f"status {status}"
    return {"error": f"its process ended with {cause}"}


def _read(reader: int, deadline: float) -> bytes | None:
    message = b""
    while not message.endswith(b"\n"):
        ready = select.select([reader, 0], [], [], max(deadline - time.monotonic(), 0))[0]
        if not ready:
            return None
        if reader not in ready:
            sys.exit()  # torchlint is gone
        if not (chunk := os.read(reader, 1 << 16)):
            break
        message += chunk
    return message


def _start(request: dict[str, Any], scratch: str, writer: int) -> None:
    nothing = os.open(os.devnull, os.O_RDWR)
    for stream in (0, 1, 2)[: 1 if os.environ.get("TORCHLINT_TRACEBACK") else 3]:
        os.dup2(nothing, stream)
    # Neither Apple's frameworks nor a CUDA that some import has started work in a fork.
    if sys.platform == "darwin" or sys.modules["torch"].cuda._is_in_bad_fork():
        path = os.path.join(scratch, "request.json")
        with open(path, "w") as file:
            json.dump([request, scratch, writer], file)
        os.set_inheritable(writer, True)
        code = f"import json, {__name__} as s; s.carry_out(*json.load(open({path!r})))"
        start = f"import sys; sys.path.append({os.path.dirname(os.path.dirname(__file__))!r})"
        os.execv(sys.executable, [sys.executable, "-c", f"{start}; {code}"])
    carry_out(request, scratch, writer)


def carry_out(request: dict[str, Any], scratch: str, writer: int) -> None:
    """Run a snippet. An empty request asks which devices there are."""
    import torch

    stream = os.fdopen(writer, "w")

    def report(message: Any) -> None:
        print(json.dumps(message), file=stream, flush=True)

    if not request:
        report({"cuda": torch.cuda.device_count(), "mps": torch.backends.mps.is_available()})
        return
    try:
        from .snippet import run

        os.environ.update(request["environment"])
        run(request["snippet"], scratch, report)
    except Exception as error:
        report({"error": f"the probes could not start: {type(error).__name__}: {error}"})

"""Keep a snippet from doing harm by accident. Code that means to get out, can."""

import _posixsubprocess
import ctypes
import os
import resource
import struct
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NoReturn

import torch

_WRITING = os.O_WRONLY | os.O_RDWR | os.O_APPEND | os.O_CREAT | os.O_TRUNC
_FILE_BYTES = 1 << 30
# Audit events that change a path, with the position of each path and of its `dir_fd`.
_CHANGES: dict[str, list[tuple[int, int | None]]] = {
    "os.mkdir": [(0, 2)],
    "os.remove": [(0, 1)],
    "os.rmdir": [(0, 1)],
    "os.rename": [(0, 2), (1, 3)],
    "os.link": [(0, 2), (1, 3)],
    "os.symlink": [(1, 2)],
    "os.truncate": [(0, None)],
    "os.chmod": [(0, 2)],
    "os.chown": [(0, 3)],
    "os.utime": [(0, 3)],
    "os.setxattr": [(0, None)],
    "os.removexattr": [(0, None)],
    "shutil.rmtree": [(0, None)],
}
_NETWORK = {
    f"socket.{name}"
    for name in ("bind", "connect", "sendto", "sendmsg", "getaddrinfo", "getnameinfo")
} | {"socket.gethostbyname", "socket.gethostbyaddr"}
_PROCESSES = {"subprocess.Popen"} | {
    f"os.{name}"
    for name in ("system", "exec", "fork", "forkpty", "posix_spawn", "spawn", "kill", "killpg")
}

# Linux's Landlock: the system calls, and the rights that the first version of it knows.
_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF, _NO_NEW_PRIVILEGES = 444, 445, 446, 38
_EXECUTE, _WRITE_FILE, _MAKE_AND_REMOVE, _REFER, _TRUNCATE = 1, 2, 0x1FF0, 1 << 13, 1 << 14
_TCP, _BIND, _CONNECT, _PORT_RULE = 3, 1, 2, 2


class Blocked(PermissionError):
    pass


def confine(scratch: str, has_peers: bool = False) -> None:
    """Block writes outside `scratch`, the network and new processes, for good."""
    scratch = os.path.realpath(scratch)

    def check(path: Any, folder: int | None = None) -> None:
        if isinstance(path, int):
            return
        name = os.fsdecode(path)
        if folder is not None and folder >= 0:
            name = os.path.join(f"/dev/fd/{folder}", name)
        real = os.path.realpath(name)
        if real != os.devnull and os.path.commonpath([scratch, real]) != scratch:
            raise Blocked(f"torchlint blocked a write to {os.fsdecode(path)}")

    def audit(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open" and arguments[2] & _WRITING:
            check(arguments[0])
        elif event in _CHANGES:
            for path, folder in _CHANGES[event]:
                check(arguments[path], None if folder is None else arguments[folder])
        elif event in _NETWORK:
            _block_network()
        elif event in _PROCESSES:
            _block_process()

    _check_native_writers(check)
    for name in ("torch.distributed", "torch.distributed.rendezvous"):  # it listens from C++
        if name in sys.modules:
            sys.modules[name].__dict__["TCPStore"] = _block_network
    _posixsubprocess.fork_exec = _block_process  # `multiprocessing` calls it unaudited
    _ask_the_kernel(scratch, has_peers)
    sys.addaudithook(audit)


def _block_network(*_: object, **__: object) -> NoReturn:
    raise Blocked("torchlint blocked the network")


def _block_process(*_: object) -> NoReturn:
    raise Blocked("torchlint blocked the use of another process")


def _check_native_writers(check: Callable[[Any], None]) -> None:
    """torch opens these files from C++, which no audit hook sees."""

    def guard(owner: Any, name: str, position: int) -> None:
        original = getattr(owner, name)

        def checked(*args: Any, **kwargs: Any) -> Any:
            target = args[position] if len(args) > position else kwargs.get("f")
            if isinstance(target, (str, bytes, os.PathLike)):
                check(target)
            return original(*args, **kwargs)

        setattr(owner, name, checked)

    guard(torch._C, "PyTorchFileWriter", 0)
    guard(torch.jit, "save", 1)
    guard(torch._C.ScriptModule, "save", 1)


def _ask_the_kernel(scratch: str, has_peers: bool) -> None:
    """Where Linux has Landlock, it stops native libraries too."""
    if sys.platform != "linux":
        return
    libc = ctypes.CDLL(None)
    version = libc.syscall(_CREATE_RULESET, None, ctypes.c_size_t(0), 1)
    if version < 2:  # the first version forbids every move between folders
        return
    writes = _WRITE_FILE | _MAKE_AND_REMOVE | _REFER | (_TRUNCATE if version >= 3 else 0)
    handled = struct.pack("QQ", writes | _EXECUTE, _TCP if version >= 4 else 0)
    rules = libc.syscall(_CREATE_RULESET, handled, ctypes.c_size_t(len(handled)), 0)
    # GPU drivers write to device files and to /proc.
    for folder, rights in ((scratch, writes), ("/dev", _WRITE_FILE), ("/proc", _WRITE_FILE)):
        with suppress(OSError):
            handle = os.open(folder, os.O_PATH)
            libc.syscall(_ADD_RULE, rules, 1, struct.pack("=Qi", rights, handle), 0)
            os.close(handle)
    if version >= 4:  # a process group of one listens on a free port of loopback
        libc.syscall(_ADD_RULE, rules, _PORT_RULE, struct.pack("QQ", _BIND, 0), 0)
    if version >= 4 and has_peers:  # the other rank listens on one of these
        with open("/proc/sys/net/ipv4/ip_local_port_range") as stream:
            first, last = map(int, stream.read().split())
        for port in range(first, last + 1):
            libc.syscall(_ADD_RULE, rules, _PORT_RULE, struct.pack("QQ", _CONNECT, port), 0)
    libc.prctl(_NO_NEW_PRIVILEGES, *map(ctypes.c_ulong, (1, 0, 0, 0)))
    libc.syscall(_RESTRICT_SELF, rules, 0)
    with suppress(OSError):
        os.close(rules)


def limit_memory(megabytes: int, on_gpu: bool, exceeded: Callable[[], None]) -> None:
    """`megabytes` come on top of what torch has taken already."""
    unit = 1 << 20 if sys.platform == "darwin" else 1 << 10

    def used() -> float:
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / unit

    def watch(ceiling: float) -> None:
        while used() < ceiling:
            time.sleep(0.05)
        exceeded()

    threading.Thread(target=watch, args=(used() + megabytes,), daemon=True).start()
    _lower(resource.RLIMIT_CORE, 0)
    _lower(resource.RLIMIT_FSIZE, _FILE_BYTES)
    if sys.platform == "linux" and not on_gpu:  # CUDA reserves far more than it uses
        with open("/proc/self/statm") as numbers:
            reserved = int(numbers.read().split()[5]) * resource.getpagesize()
        _lower(resource.RLIMIT_DATA, reserved + ((2 * megabytes + 512) << 20))


def _lower(kind: int, limit: int) -> None:
    with suppress(ValueError):  # it is lower already
        resource.setrlimit(kind, (limit, limit))

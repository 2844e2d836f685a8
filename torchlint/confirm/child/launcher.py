"""Be a process of a job that torchrun has started: the only one, or one of two."""

import inspect
import os
import sys
from collections.abc import Callable, Container, Sequence
from typing import Any

import torch
from torch.utils.data import DataLoader, dataloader

from .board import BOARD
from .ledger import LEDGER

_VARIABLES = {
    **dict.fromkeys(("RANK", "LOCAL_RANK", "GROUP_RANK", "ROLE_RANK"), "0"),
    **dict.fromkeys(("WORLD_SIZE", "LOCAL_WORLD_SIZE", "GROUP_WORLD_SIZE", "ROLE_WORLD_SIZE"), "1"),
    "MASTER_ADDR": "127.0.0.1",
    "MASTER_PORT": "29500",
    "TORCHELASTIC_RESTART_COUNT": "0",
    "TORCHELASTIC_MAX_RESTARTS": "0",
    "TORCHELASTIC_RUN_ID": "none",
}
_OTHER_RANKS = "the other ranks"


def supply_variables(files: Container[str]) -> None:
    """Once the user's own code asks for one: libraries change their ways when they see them."""
    environment: Any = type(os.environ)
    read = environment.__getitem__

    def getitem(variables: Any, name: str) -> Any:
        if name in _VARIABLES and not LEDGER.launched:
            frame = sys._getframe(1)
            while frame.f_back and frame.f_globals.get("__name__") in ("os", "collections.abc"):
                frame = frame.f_back
            if frame.f_code.co_filename in files:
                LEDGER.launched = True
                LEDGER.note(_OTHER_RANKS)
                os.environ.update(_VARIABLES | dict(os.environ))
        return read(variables, name)

    environment.__getitem__ = getitem


def set_variables(rank: int, size: int, has_cuda: bool) -> None:
    numbers = {"0": str(rank), "1": str(size)}
    os.environ.update(
        {k: numbers[v] if k.endswith(("RANK", "SIZE")) else v for k, v in _VARIABLES.items()}
    )
    os.environ.update(
        GROUP_RANK="0", GROUP_WORLD_SIZE="1", TORCH_NCCL_BLOCKING_WAIT="1", NCCL_SOCKET_IFNAME="lo"
    )
    if not has_cuda:
        os.environ["ACCELERATE_USE_CPU"] = "true"
    torch.set_num_threads(1)


def stay_in_process(scratch: str, has_cuda: bool, rank: int, size: int) -> None:
    """Loaders use no workers, and `spawn` starts nothing: this process is the rank."""

    def iterator(loader: Any) -> Any:
        if loader.num_workers:
            LEDGER.omitted.append(f"DataLoader(num_workers={loader.num_workers})")
            LEDGER.fall_short("the loader's workers were not started")
            if loader.worker_init_fn:
                LEDGER.miss("`worker_init_fn` did not run")
        loader.num_workers = loader.timeout = 0
        loader.pin_memory = False
        return dataloader._SingleProcessDataLoaderIter(loader)

    def spawn(
        fn: Callable[..., Any], args: Sequence[Any] = (), nprocs: int = 1, *_: Any, **__: Any
    ) -> None:
        _leave_out_ranks(nprocs, size)
        fn(rank, *args)

    DataLoader._get_iterator = iterator
    torch.multiprocessing.spawn = torch.multiprocessing.start_processes = spawn
    if torch.distributed.is_available():
        _join(scratch, "cpu:gloo,cuda:nccl" if has_cuda and size > 1 else "gloo", rank, size)
        if not has_cuda:
            _wrap_on_the_cpu()


def _leave_out_ranks(asked: Any, size: int) -> None:
    if size == 1 or asked not in (-1, size):
        LEDGER.note(_OTHER_RANKS)
    if asked not in (-1, size):
        LEDGER.guess(_OTHER_RANKS, "shape", "value")


def _join(scratch: str, backend: str, rank: int, size: int) -> None:
    """The group is torch's own. It meets in a file, and Gloo listens on loopback alone."""
    distributed = torch.distributed
    join = distributed.init_process_group
    groups: list[Any] = []  # kept, so that a rank which ends first leaves the other waiting
    os.environ["GLOO_SOCKET_IFNAME"] = "lo0" if sys.platform == "darwin" else "lo"

    def init_process_group(*args: Any, **kwargs: Any) -> None:
        asked = inspect.signature(join).bind(*args, **kwargs).arguments
        _leave_out_ranks(asked.get("world_size", size), size)
        store = distributed.FileStore(os.path.join(scratch, f"store-{len(groups)}"), size)
        join(backend, store=store, rank=rank, world_size=size)
        groups.append(distributed.group.WORLD)
        BOARD.write(rank=rank, size=size)

    for owner in (distributed, distributed.distributed_c10d, distributed.device_mesh):
        owner.init_process_group = init_process_group


def _wrap_on_the_cpu() -> None:
    wrapper = torch.nn.parallel.DistributedDataParallel
    construct = wrapper.__init__

    def without_devices(
        self: Any, module: Any, device_ids: Any = None, output_device: Any = None, *a: Any, **k: Any
    ) -> None:
        on_gpu = (each.is_cuda for each in module.parameters())
        if device_ids and torch.cuda.is_available() and not all(on_gpu):
            construct(self, module, device_ids, output_device, *a, **k)  # torch refuses this
        construct(self, module, None, None, *a, **k)
        if device_ids and torch.cuda.is_available():  # it would move its inputs there
            self.register_forward_pre_hook(_to_the_gpu, with_kwargs=True)

    wrapper.__init__ = without_devices


def _to_the_gpu(_: Any, args: Any, kwargs: Any) -> Any:
    return torch.utils._pytree.tree_map_only(torch.Tensor, lambda it: it.cuda(), (args, kwargs))

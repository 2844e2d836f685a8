"""Be the only process of a job that torchrun has started."""

import inspect
import os
import sys
from collections.abc import Callable, Container, Sequence
from typing import Any

import torch
from torch.utils.data import DataLoader, dataloader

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


def work_alone(scratch: str, has_cuda: bool) -> None:
    """Loaders use no workers, and a distributed job has one member."""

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
        _leave_out_ranks(nprocs)
        fn(0, *args)

    DataLoader._get_iterator = iterator
    torch.multiprocessing.spawn = torch.multiprocessing.start_processes = spawn
    if torch.distributed.is_available():
        _join_alone(scratch)
        if not has_cuda:
            _wrap_on_the_cpu()


def _leave_out_ranks(world_size: Any) -> None:
    LEDGER.note(_OTHER_RANKS)
    if world_size not in (-1, 1):
        LEDGER.guess(_OTHER_RANKS, "shape", "value")


def _join_alone(scratch: str) -> None:
    """The group is torch's own. It meets in a file, and Gloo listens on loopback alone."""
    distributed = torch.distributed
    join = distributed.init_process_group
    os.environ["GLOO_SOCKET_IFNAME"] = "lo0" if sys.platform == "darwin" else "lo"

    def init_process_group(*args: Any, **kwargs: Any) -> None:
        asked = inspect.signature(join).bind(*args, **kwargs).arguments
        _leave_out_ranks(asked.get("world_size", 1))
        store = distributed.FileStore(os.path.join(scratch, f"store-{os.urandom(4).hex()}"), 1)
        join("gloo", store=store, rank=0, world_size=1)

    for owner in (distributed, distributed.distributed_c10d, distributed.device_mesh):
        owner.init_process_group = init_process_group


def _wrap_on_the_cpu() -> None:
    wrapper = torch.nn.parallel.DistributedDataParallel
    construct = wrapper.__init__

    def without_devices(
        self: Any, module: Any, device_ids: Any = None, output_device: Any = None, *a: Any, **k: Any
    ) -> None:
        construct(self, module, None, None, *a, **k)
        if device_ids and torch.cuda.is_available():  # it would move its inputs there
            self.register_forward_pre_hook(_to_the_gpu, with_kwargs=True)

    wrapper.__init__ = without_devices


def _to_the_gpu(_: Any, args: Any, kwargs: Any) -> Any:
    return torch.utils._pytree.tree_map_only(torch.Tensor, lambda it: it.cuda(), (args, kwargs))

"""Run one-line programs, and print a table of what each raises.

    record.py [--simulated] TABLE

TABLE is a table like fixtures/cuda/statements.tsv; only its last column is read. Each statement
follows fixtures/cuda/setting.py. It runs on CUDA, or with `--simulated` on the simulated GPU.
docs/contributing.md says how to do without a GPU.
"""

import argparse
import os
import tempfile
import warnings
from pathlib import Path

import torch
from torch.overrides import TorchFunctionMode

SETTING = (Path(__file__).parents[2] / "fixtures/cuda/setting.py").read_text()


def simulate() -> None:
    from torchlint.confirm.child.calls import Call
    from torchlint.confirm.child.gpu import SimulatedGpu

    class Mode(TorchFunctionMode):
        def __torch_function__(self, func, types, args=(), kwargs=None):
            return gpu.run(Call(func, tuple(args), kwargs or {}))

    gpu = SimulatedGpu()
    gpu.install()
    Mode().__enter__()


def outcome_of(statement: str) -> str:
    torch.set_default_device(None)
    names = {"__name__": "user"}
    exec(SETTING, names)
    try:
        exec(statement, names)
    except Exception as error:
        return type(error).__name__
    return "ok"


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("table", type=Path)
    parser.add_argument("--simulated", action="store_true")
    options = parser.parse_args()
    rows = options.table.read_text().splitlines()[1:]
    warnings.simplefilter("ignore")
    # The stand-in runtime has no cuDNN, and computes no values to validate.
    torch.distributions.Distribution.set_default_validate_args(False)
    if options.simulated:
        simulate()
    else:
        torch.backends.cudnn.enabled = torch.cuda.get_device_name() != "mock"
    print("outcome\tstatement")
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        for statement in (each.rpartition("\t")[2] for each in rows):
            print(f"{outcome_of(statement)}\t{statement}", flush=True)


if __name__ == "__main__":
    main()

"""Run compiled code as plain Python, so that the probes see it."""

from typing import Any

import torch


def keep_wrappers() -> None:
    """With Dynamo off, `torch.compile` returns a module itself, which changes its saved keys."""
    compile_nothing = torch.compile

    def compile_to_wrapper(model: Any = None, *args: Any, **kwargs: Any) -> Any:
        result = compile_nothing(model, *args, **kwargs)
        if not isinstance(model, torch.nn.Module) or result is not model or kwargs.get("disable"):
            return result
        from torch._dynamo.eval_frame import OptimizedModule

        return OptimizedModule(model, lambda forward: forward)

    torch.compile = compile_to_wrapper

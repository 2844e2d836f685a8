"""Decorators that keep a function to one rank."""

from collections.abc import Callable
from typing import Any

from torchlint.summaries.primitives import is_first_rank


def on_first_rank(function: Callable[..., Any]) -> Callable[..., Any]:
    def guarded(*arguments: Any, **keywords: Any) -> Any:
        if is_first_rank():
            return function(*arguments, **keywords)
        return None

    return guarded

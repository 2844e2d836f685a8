"""The observers that rules name as their symptoms."""

from . import errors, frameworks, gradients, losses, modules, ranks, shapes, training, values
from .probe import PROBES

__all__ = [
    "PROBES",
    "errors",
    "frameworks",
    "gradients",
    "losses",
    "modules",
    "ranks",
    "shapes",
    "training",
    "values",
]

"""How the findings of this family name things."""

from torchlint.domain.objects import Instance
from torchlint.facts.trace import Trace


def module_name(trace: Trace, module: Instance) -> str:
    return f"`{trace.name_of(module) or module.class_name}`"

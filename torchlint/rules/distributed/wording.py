"""How findings speak of ranks and of the places where they meet."""

from torchlint.facts.distributed.meetings import Meeting
from torchlint.rules.finding import Step
from torchlint.rules.quoting import where


def who(rank: int) -> str:
    return "rank 0" if rank == 0 else "every rank but 0"


def others(rank: int) -> str:
    return "the other ranks" if rank == 0 else "rank 0"


def named(meeting: Meeting) -> str:
    return f"{meeting.name}, which {meeting.reason}" if meeting.reason else meeting.name


def placed(meeting: Meeting) -> str:
    return f"{meeting.name} ({where(meeting.event.node)})"


def waiting(meeting: Meeting) -> Step:
    return Step(meeting.event.node, f"this {meeting.reason or 'waits for all ranks'}")

"""What torchlint and the child process tell each other, as JSON."""

from typing import Any, TypedDict

CONFIRMED, REFUTED, INCONCLUSIVE = "confirmed", "refuted", "inconclusive"
FLAGGED, EVENT, STEP = "flagged", "event", "step"  # what a place is to its finding
SIMULATED = "simulated GPU"
PACKAGE = "torchlint_probes"  # the name of this package's copies
ENVIRONMENT = {
    "CUDA_LAUNCH_BLOCKING": "1",  # so that an error is raised at the line that caused it
    "PYTORCH_NVML_BASED_CUDA_CHECK": "1",  # asking for CUDA does not start it
    "PYTORCH_JIT": "0",  # compiled code would bypass the probes
    "TORCHDYNAMO_DISABLE": "1",
    "MPLBACKEND": "agg",
}
STOP, UNWIND = "stop", "unwind"  # files by which torchlint asks a command's processes to do so
# The longest pause, in seconds, between two files of one checkpoint, and within one open file.
PATIENCE = {"files": 30.0, "open_file": 60.0}

# What the model knows of a value: `kind`, and for a tensor `shape`, `dtype`, `device` and so on.
Fact = dict[str, Any]


class Place(TypedDict):
    """`span` is the first line and column, then the last. Columns count bytes, as in `ast`."""

    file: str
    span: list[int]
    role: str


class Sought(TypedDict):
    """A symptom, as `torchlint.rules.symptom.Symptom` has it."""

    probe: str
    options: list[str]
    about: list[str]


class Question(TypedDict):
    """One finding."""

    number: int
    message: str
    places: list[Place]
    way: list[Place]  # the calls and branches that make up the path which it describes
    symptoms: list[Sought]


class Plan(TypedDict):
    questions: list[Question]
    device: str  # "cpu", "cuda" or "mps"
    simulate: bool  # whether the CPU has to play a GPU


class Entry(TypedDict):
    """A function, or a class and a method, to call once its file has been imported."""

    names: list[str]
    arguments: list[dict[str, Fact]]  # for each of `names`


class Snippet(Plan):
    files: dict[str, str]  # by path from `origin`; the project's other files are read from there
    roots: list[str]  # the folders to import from
    origin: str | None  # the folder that holds them all; None in a kept snippet
    starts: list[str]  # other folders that the program may be meant to run in
    main: str
    arguments: list[str]  # its command line, from the key `runs`
    entry: Entry | None  # None to run `main` as a script
    facts: dict[str, dict[str, dict[str, Fact]]]  # by file, line and name
    options: dict[str, Any]  # the command-line options that lead to the finding
    leads: dict[str, list[int]]  # the lines on the way to the finding
    has_launcher: bool  # whether to set the variables that torchrun would
    seconds: float
    megabytes: int


class State(TypedDict):
    """How near a process of the user's command is to a point where it can be stopped."""

    at: float
    wrote_at: float
    is_at_rest: bool  # each thread is parked, or waits for work
    is_parked: bool  # its main thread waits at a safe point
    has_open_files: bool
    is_rank: bool
    passed: dict[str, int]  # safe points, by kind


class Answer(TypedDict):
    number: int
    verdict: str
    evidence: str
    device: str
    final: bool  # false for what a later run of the line may overturn
    ran_clean: bool  # the line ran without its symptom, whatever went wrong later
    on_its_way: bool  # it did run, by the path that the finding describes
    is_hindered: bool  # it failed in another way, or its symptom may have had another cause
    is_partial: bool  # the run left out something that could have changed anything
    stand_ins: list[str]
    launched: bool  # the program asked for the variables of a launcher
    files: list[str]  # the project's modules that were run


def needs_ranks(plan: Plan) -> bool:
    return any("ranks" in each["about"] for one in plan["questions"] for each in one["symptoms"])

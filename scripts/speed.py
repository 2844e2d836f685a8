"""Measure torchlint's speed beside a bare libcst parse, and beside its peers.

    python scripts/speed.py PROJECT [--corpus FOLDER] [--script FILE] [--peer "COMMAND"]...
    python scripts/speed.py FOLDER [--repositories] [--rechecks]

Each figure is the median of several runs of a whole process. The commands that are compared take
turns, so that a busy machine slows them alike. A peer's command gets the path appended.
"""

import argparse
import json
import os
import shlex
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

BARE_PARSE = """
import pathlib, sys, libcst
for path in pathlib.Path(sys.argv[1]).rglob("*.py"):
    try:
        libcst.parse_module(path.read_bytes())
    except libcst.ParserSyntaxError:
        pass
"""
# The first file only loads the code. Start-up varies by more than a small program costs.
PAST_START_UP = """
import sys, time
from torchlint.cli.main import main
from torchlint.engine.runtime import collect_by_hand
collect_by_hand()
for file in sys.argv[1:]:
    start = time.process_time()
    assert main(["--no-cache", "--jobs=1", "--quiet", file]) < 2
print(time.process_time() - start)
"""
TORCHLINT = [sys.executable, "-m", "torchlint", "--output-format=concise"]
ALONE = [*TORCHLINT, "--no-cache", "--jobs=1"]

# What comes first, and what is repeated.
PROGRAMS = {
    "loops": (
        "loader = get()\n",
        "m{n} = nn.Linear(4, 4)\no{n} = torch.optim.SGD(m{n}.parameters(), lr=0.1)\n"
        "for x in loader:\n    o{n}.zero_grad()\n    m{n}(x).sum().backward()\n    o{n}.step()\n",
    ),
    "layers": ("x = torch.ones(2, 4)\n", "x = nn.Linear(4, 4)(x).relu()\n"),
    "settings": (
        "sizes, x = yaml.safe_load(open('sizes.yaml')), torch.ones(2, 4)\n",
        "x = nn.Linear(sizes['k{n}'], 4)(x)\n",
    ),
}


class Cost(NamedTuple):
    cpu: float
    wall: float
    megabytes: float


def measure(command: list[str], **environment: str) -> Cost:
    start = time.perf_counter()
    quiet = subprocess.DEVNULL
    process = subprocess.Popen(command, stdout=quiet, stderr=quiet, env=os.environ | environment)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode not in (0, 1):
        sys.exit(f"{shlex.join(command)} ended with status {process.returncode}")
    wall = time.perf_counter() - start
    return Cost(usage.ru_utime + usage.ru_stime, wall, usage.ru_maxrss / 1024)


def compare(title: str, commands: dict[str, list[str]], clock: str, runs: int) -> None:
    """Print each command's cost, and its ratio to the first."""
    rounds = [{name: measure(each) for name, each in commands.items()} for _ in range(runs)]
    times = {name: statistics.median(getattr(r[name], clock) for r in rounds) for name in commands}
    print(f"{title} ({clock} time)")
    for name, seconds in times.items():
        ratio, peak = seconds / next(iter(times.values())), max(r[name].megabytes for r in rounds)
        print(f"  {name:24} {seconds:7.2f} s {ratio:7.2f} times {peak:6.0f} MB")


def compare_growth(project: Path) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        for number in range(10):
            shutil.copytree(project, Path(scratch, str(number)))
        commands = {"once": [*ALONE, str(Path(scratch, "0"))], "ten times": [*ALONE, scratch]}
        compare("Ten times the files", commands, "cpu", 1)


def compare_program_sizes(runs: int) -> None:
    def written(folder: Path, kind: str, count: int) -> str:
        first, part = PROGRAMS[kind]
        folder.mkdir()
        (folder / "sizes.yaml").write_text("".join(f"k{n}: 4\n" for n in range(count)))
        script, parts = folder / "main.py", (part.format(n=n) for n in range(count))
        script.write_text(f"import torch, yaml\nfrom torch import nn\n{first}{''.join(parts)}")
        return str(script)

    def seconds(kind: str, count: int) -> float:
        with tempfile.TemporaryDirectory() as scratch:
            files = [written(Path(scratch, str(each)), kind, each) for each in (1, count)]
            command = [sys.executable, "-c", PAST_START_UP, *files]
            return min(float(subprocess.check_output(command).split()[-1]) for _ in range(runs))

    print("Ten times the parts of a program (cpu time past start-up)")
    for kind, count in {"loops": 30, "layers": 500, "settings": 200}.items():
        few, many = seconds(kind, count), seconds(kind, 10 * count)
        print(f"  {f'{10 * count} {kind}':24} {many:7.2f} s {many / few:7.2f} times")


def compare_jobs_and_cache(corpus: Path) -> None:
    two = [*TORCHLINT, "--jobs=2", str(corpus)]
    with tempfile.TemporaryDirectory() as cache:
        costs = {"one job": measure([*ALONE, str(corpus)])}
        for name in ("two jobs", "unchanged rerun"):
            costs[name] = measure(two, TORCHLINT_CACHE_DIR=cache)
    print("The corpus (wall time)")
    for name, cost in costs.items():
        print(f"  {name:24} {cost.wall:7.2f} s {cost.megabytes:20.0f} MB")


def compare_repositories(folder: Path, runs: int) -> None:
    print("Each repository, one job, no cache (cpu time)")
    totals = [0.0, 0.0]
    for each in sorted(folder.iterdir()):
        commands = [sys.executable, "-c", BARE_PARSE, str(each)], [*ALONE, str(each)]
        parses, checks = zip(*(map(measure, commands) for _ in range(runs)), strict=True)
        bare, cost = sorted(parses)[runs // 2].cpu, sorted(checks)[runs // 2]
        totals = [totals[0] + bare, totals[1] + cost.cpu]
        ratio = cost.cpu / bare
        print(f"  {each.name:36} {cost.cpu:7.2f} s {ratio:7.2f} times {cost.megabytes:6.0f} MB")
    print(f"  {'in all':36} {totals[1]:7.2f} s {totals[1] / totals[0]:7.2f} times")


def model_file(repository: Path) -> Path | None:
    """Of the files that define a `forward`, that of the median size."""
    files = [each for each in repository.rglob("*.py") if b"def forward(" in each.read_bytes()]
    files.sort(key=lambda each: (each.stat().st_size, each))
    return files[len(files) // 2] if files else None


def recheck_seconds(file: Path, cache: str) -> float:
    command = [*TORCHLINT, "--jobs=1", str(file)]
    measure(command, TORCHLINT_CACHE_DIR=cache)
    file.write_bytes(file.read_bytes() + b"\nedited = True\n")
    return measure(command, TORCHLINT_CACHE_DIR=cache).wall


def keystroke_seconds(file: Path, cache: str) -> float:
    """From a change to the first findings that a running server shows for it."""
    server = subprocess.Popen(
        [str(Path(sys.executable).with_name("torchlint-lsp"))],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        env=os.environ | {"TORCHLINT_CACHE_DIR": cache},
    )

    def send(method: str, parameters: dict[str, object], **more: int) -> None:
        assert server.stdin
        body = json.dumps({"jsonrpc": "2.0", "method": method, "params": parameters, **more})
        server.stdin.write(f"Content-Length: {len(body)}\r\n\r\n{body}".encode())
        server.stdin.flush()

    def wait_for(word: bytes) -> None:
        assert server.stdout
        while True:
            size = int(server.stdout.readline().split()[1])
            while server.stdout.readline().strip():
                pass
            if word in server.stdout.read(size):
                return

    text, document = file.read_text("utf-8"), {"uri": file.as_uri(), "version": 1}
    with server:
        send("initialize", {"processId": None, "capabilities": {}}, id=1)
        wait_for(b"capabilities")
        opened = document | {"languageId": "python", "text": text}
        send("textDocument/didOpen", {"textDocument": opened})
        wait_for(b"publishDiagnostics")
        start, changes = time.perf_counter(), [{"text": f"{text}x"}]
        send("textDocument/didChange", {"textDocument": document, "contentChanges": changes})
        wait_for(b"publishDiagnostics")
        seconds = time.perf_counter() - start
        server.kill()
    return seconds


def compare_rechecks(folder: Path) -> None:
    imports: list[float] = []
    times: dict[str, list[float]] = {"the command": [], "the language server": []}
    for repository in sorted(folder.iterdir()):
        with tempfile.TemporaryDirectory() as scratch:
            if file := model_file(shutil.copytree(repository, Path(scratch, "copy"))):
                imports += (measure([sys.executable, "-c", "import libcst"]).wall for _ in range(3))
                times["the command"].append(recheck_seconds(file, f"{scratch}/cache"))
                times["the language server"].append(keystroke_seconds(file, f"{scratch}/cache"))
    unit = statistics.median(imports)
    print(f"One changed model file, warm cache (wall time, beside {unit:.2f} s to import libcst)")
    for name, each in times.items():
        median = statistics.median(each)
        print(f"  {name:24} {median:7.2f} s {median / unit:7.2f} times, at worst {max(each):.1f} s")


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("project", type=Path)
    parser.add_argument("--corpus", type=Path, help="many projects, for jobs and the cache")
    parser.add_argument("--script", type=Path, help="one training script, for start-up")
    parser.add_argument("--peer", action="append", default=[], type=shlex.split)
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--growth", action="store_true", help="also lint ten times as much")
    parser.add_argument("--repositories", action="store_true", help="each folder in it by itself")
    parser.add_argument("--rechecks", action="store_true", help="an edit in each folder in it")
    options = parser.parse_args()
    if options.repositories:
        compare_repositories(options.project, options.runs)
    if options.rechecks:
        compare_rechecks(options.project)
    if options.repositories or options.rechecks:
        return
    project, script = str(options.project), options.script
    commands = {"bare parse": [sys.executable, "-c", BARE_PARSE, project]}
    commands["torchlint"] = [*ALONE, project]
    commands |= {Path(peer[0]).name: [*peer, project] for peer in options.peer}
    compare("One job, no cache", commands, "cpu", options.runs)
    if script:
        commands = {"import libcst": [sys.executable, "-c", "import libcst"]}
        commands["torchlint"] = [*ALONE, str(script)]
        compare("One script with its imports", commands, "wall", 3 * options.runs)
    if options.growth:
        compare_growth(options.project)
        compare_program_sizes(3 * options.runs)
    if options.corpus:
        compare_jobs_and_cache(options.corpus)


if __name__ == "__main__":
    main()

"""The start of a snippet that was kept as a script."""

import os
import signal
import sys

from .plan import CONFIRMED, ENVIRONMENT, Answer, Snippet, needs_ranks


def main(snippet: Snippet, scratch: str) -> int:
    """Print the verdict. The exit status is 1 if the symptom shows."""
    os.environ.update(ENVIRONMENT)
    reader, writer = os.pipe()

    def report(answer: Answer) -> None:
        print(f"{answer['verdict']} on {answer['device']}: {answer['evidence']}")
        for each in answer["stand_ins"]:
            print(f"  stand-in for {each}")
        sys.stdout.flush()
        os.write(writer, answer["verdict"].encode())

    child = os.fork()  # so that someone is left to remove the scratch folder
    if not child:
        import torch

        from .snippet import run

        has_gpu = torch.cuda.device_count() > needs_ranks(snippet)
        snippet["simulate"] = snippet["simulate"] and not has_gpu
        snippet["device"] = "cuda" if has_gpu else "cpu"
        run(snippet, scratch, report)
    os.close(writer)
    try:
        return int(os.read(reader, 100).decode() == CONFIRMED)
    finally:
        os.kill(child, signal.SIGKILL)
        os.waitpid(child, 0)

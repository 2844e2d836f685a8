"""Start the language server, or say what it lacks."""

import argparse
import importlib.util
import sys

from torchlint import __version__
from torchlint.engine.runtime import collect_by_hand, set_aside_code


def run() -> None:
    parser = argparse.ArgumentParser(
        prog="torchlint-lsp",
        description="torchlint's language server. An editor starts it, and talks to it on "
        "standard input and output.",
    )
    parser.add_argument("-V", "--version", action="version", version=f"%(prog)s {__version__}")
    parser.add_argument("--stdio", action="store_true", help="the default, and the only transport")
    parser.parse_args()
    if importlib.util.find_spec("pygls") is None:
        print("torchlint-lsp needs pygls: install torchlint with its `lsp` extra", file=sys.stderr)
        sys.exit(2)
    collect_by_hand()
    from torchlint.lsp.server import server

    set_aside_code()
    server.start_io()

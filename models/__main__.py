"""The command line. It needs only the standard library, and hands over to the pinned Python."""

import argparse
import os
import sys

from models import environment
from models.build import build_all
from models.catalogue import CATALOGUE
from models.errors import exit_status

# These parse their own arguments, in the pinned environment.
_FORWARDED = {
    "compile": (["-m", "models.commands.compile"], "compile an ONNX model with a recipe"),
    "recipes": (["-m", "models.commands.recipes"], "list the recipes that `compile` takes"),
    "fixtures": (["-m", "models.commands.fixtures"], "regenerate the committed small fixtures"),
    "python": ([], "run the pinned Python with the repository importable"),
}


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python3 -m models", description="Makes models for dlr.")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    build = commands.add_parser("build", help="build named models and print their folders")
    build.add_argument("names", nargs="+", metavar="NAME")
    commands.add_parser("list", help="list the names that `build` takes")
    for name, (_, summary) in _FORWARDED.items():
        commands.add_parser(name, help=summary)
    return parser


def _main() -> None:
    if len(sys.argv) > 1 and sys.argv[1] in _FORWARDED:
        python = str(environment.interpreter())
        command = [python, *_FORWARDED[sys.argv[1]][0], *sys.argv[2:]]
        os.execve(python, command, environment.variables())
    arguments = _parser().parse_args()
    if arguments.command == "build":
        for folder in build_all(arguments.names):
            print(folder, flush=True)
    else:
        for name, entry in CATALOGUE.items():
            print(f"{name:<24}{entry.summary}")


if __name__ == "__main__":
    sys.exit(exit_status(_main))

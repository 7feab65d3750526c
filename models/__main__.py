"""The command line. It needs only the standard library, and hands over to the pinned Python."""

import argparse
import os
import sys

from models import environment
from models.errors import exit_status

# These commands parse their own arguments, in the pinned environment.
_FORWARDED = {
    "fixtures": (["-m", "models.commands.fixtures"], "regenerate the committed small fixtures"),
    "python": ([], "run the pinned Python with the repository importable"),
}


def _main() -> None:
    name, *arguments = sys.argv[1:] or [""]
    if name in _FORWARDED:
        python = str(environment.interpreter())
        os.execve(python, [python, *_FORWARDED[name][0], *arguments], environment.variables())
    argparse.ArgumentParser().parse_args()


if __name__ == "__main__":
    sys.exit(exit_status(_main))

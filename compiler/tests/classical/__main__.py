"""Compares compiled classical models with the libraries that trained them."""

import argparse
import re
import sys
import tempfile
from pathlib import Path

from compiler.tests.classical.examples import EXAMPLES
from compiler.tests.classical.trial import try_example


def main():
    parser = argparse.ArgumentParser(prog="compiler.tests.classical", description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="a regular expression")
    pattern = parser.parse_args().pattern
    names = [name for name in EXAMPLES if re.search(pattern, name)]
    failures = 0
    for name in names:
        with tempfile.TemporaryDirectory() as folder:
            try:
                try_example(EXAMPLES[name], Path(folder))
            except Exception as error:  # one model's failure must not hide the others'
                failures += 1
                print(f"{name}: {error!r:.600}", flush=True)
    print(f"{len(names) - failures} of {len(names)} agree")
    return bool(names) and not failures


sys.exit(not main())

"""Runs ONNX's operator tests, or those whose names match a pattern."""

import argparse
import re
import sys
from collections import Counter

from compiler.tests.conformance.suite import (
    Verdict,
    cases,
    judge,
    judge_alone,
    with_open_dimensions,
)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="a regular expression")
    parser.add_argument("--open", action="store_true", help="with the inputs' dimensions left open")
    parser.add_argument("--all", action="store_true", help="also those that onnxruntime fails")
    arguments = parser.parse_args()
    verdicts = Counter()
    for name, case in cases().items():
        if re.search(arguments.pattern, name):
            model = with_open_dimensions(case) if arguments.open else None
            verdict, reason = (judge_alone if arguments.all else judge)(case, model)
            verdicts[verdict] += 1
            if verdict in (Verdict.REFUSED, Verdict.WRONG):
                print(f"{verdict.value}: {name}: {' '.join(reason.split())[:300]}", flush=True)
    print(", ".join(f"{verdicts[verdict]} {verdict.value}" for verdict in Verdict))
    return int(verdicts[Verdict.WRONG] > 0)


sys.exit(main())

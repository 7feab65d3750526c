"""Runs ONNX's operator tests. Without arguments: all, in both forms, for the manual's page."""

import argparse
import re
import sys
from collections import Counter
from pathlib import Path

from compiler.tests.conformance.suite import (
    Verdict,
    cases,
    judge,
    judge_alone,
    with_open_dimensions,
)
from compiler.tests.conformance.table import COMMAND, page

LEAST_SHARE_RIGHT = 0.95
PAGE = Path(__file__).parents[3] / "docs/operators.md"


def run(pattern, is_open, judged_by=judge):
    verdicts = {}
    for name, case in cases().items():
        if re.search(pattern, name):
            verdicts[name], reason = judged_by(
                case, with_open_dimensions(case) if is_open else None
            )
            if verdicts[name] in (Verdict.REFUSED, Verdict.WRONG):
                print(
                    f"{verdicts[name].value}: {name}: {' '.join(reason.split())[:300]}", flush=True
                )
    counts = Counter(verdicts.values())
    print(", ".join(f"{counts[verdict]} {verdict.value}" for verdict in Verdict))
    return verdicts


def passes(verdicts):
    counts = Counter(verdicts.values())
    least = LEAST_SHARE_RIGHT * (counts[Verdict.RIGHT] + counts[Verdict.REFUSED])
    return counts[Verdict.WRONG] == 0 and counts[Verdict.RIGHT] >= max(least, 1)


def main():
    parser = argparse.ArgumentParser(prog=COMMAND, description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="a regular expression")
    parser.add_argument("--open", action="store_true", help="with the inputs' dimensions left open")
    parser.add_argument("--all", action="store_true", help="also those that onnxruntime fails")
    arguments = parser.parse_args()
    if any(vars(arguments).values()):
        return passes(
            run(arguments.pattern, arguments.open, judge_alone if arguments.all else judge)
        )
    fixed = run("", is_open=False)
    opened = run("", is_open=True)
    PAGE.write_text(page(fixed, opened))
    return passes(fixed) and passes(opened)


sys.exit(not main())

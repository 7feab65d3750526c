"""Reads a vectorizer's regular expression as what the runtime splits text by: runs of letters."""

import re
import sys
from dataclasses import dataclass

import numpy as np

# One class of characters, repeated, and perhaps between word boundaries.
_RUN = re.compile(
    r"""
    (?: \(\?u\) )?
    (?P<boundary> \\b | )
    (?P<letter> \\[wSd] | \[ (?: \\. | [^][\\] )+ \] )
    (?P<repeats> (?P=letter)* )
    (?: \+ | \{ (?P<least> [1-9]\d{0,2} ) ,\} )
    (?P=boundary)
    """,
    re.VERBOSE,
)
_SURROGATES = range(0xD800, 0xE000)


@dataclass(frozen=True)
class WordPattern:
    # The first and the last character of each range that words are made of.
    alphabet: str
    shortest: int


def word_pattern(expression: str, has_ngrams: bool) -> WordPattern | None:
    """What one of Python's regular expressions finds, if that is every long enough run."""
    if (run := _RUN.fullmatch(expression)) is None:
        return None
    letter = run["letter"]
    try:
        if re.match(letter, " "):
            return None
    except re.error:
        return None
    shortest = len(run["repeats"]) // len(letter) + int(run["least"] or 1)
    characters = _all_characters()
    alphabet = _ranges(letter, characters)
    if not run["boundary"] or alphabet == (of_words := _ranges(r"\w", characters)):
        return WordPattern(alphabet, shortest)
    # It finds the whole words that have no other letters. The rest are in no vocabulary, but as
    # unknown words they would part the neighbours that an n-gram joins.
    is_narrower = re.search(rf"(?!\w){letter}", characters) is None
    return WordPattern(of_words, shortest) if is_narrower and not has_ngrams else None


def _all_characters() -> str:
    points = np.delete(np.arange(sys.maxunicode + 1, dtype="<u4"), _SURROGATES)
    return points.tobytes().decode("utf-32-le")


def _ranges(letter: str, characters: str) -> str:
    return "".join(run[0] + run[-1] for run in re.findall(f"{letter}+", characters))

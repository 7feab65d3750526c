"""Leaves the splitting of free text to the runtime, and gives the model its tokens as numbers."""

from dataclasses import dataclass

import onnx

from dlr_compile._onnx.classical.columns import Column, Origins, origins_in
from dlr_compile._onnx.classical.editing import Graph, attribute, replace_attribute
from dlr_compile._onnx.classical.token_patterns import word_pattern
from dlr_compile._onnx.refusals import RefusedError
from dlr_compile._progress import say, warn

_DEFAULT_PATTERN = r"(?u)\b\w\w+\b"
# What skl2onnx writes in its place, which loses every letter beyond ASCII.
_EXPORTED_DEFAULT = "[a-zA-Z0-9_]+"
_EACH_CHARACTER = "."
# A vocabulary with one of these was made with none of the usual lists of English stop words.
_USUAL_STOP_WORDS = frozenset(("the", "and", "with"))


@dataclass(frozen=True)
class Tokens:
    """A new input, which holds the tokens of one column."""

    name: str
    column: Column
    # How the runtime finds and numbers them, as the metadata states it.
    tokeniser: dict[str, object]


class _UnsupportedTextError(Exception):
    """The runtime cannot split text as a `Tokenizer` asks. The message is the reason."""


def take_tokens_as_inputs(graph: Graph) -> list[Tokens]:
    """Makes each vectorizer of free text read a new input, which the caller must declare."""
    origins = origins_in(graph, passes_imputers=False)
    found = []
    for node in graph.nodes("TfIdfVectorizer"):
        flatten = graph.producer(node.input[0], "Flatten")
        splitter = graph.producer((flatten or node).input[0], "Tokenizer")
        pool = attribute(node, "pool_strings")
        if splitter is None or pool is None:
            continue
        numbers = {token: number for number, token in enumerate(dict.fromkeys(pool))}
        try:
            column, lowercases = _source_of(graph, splitter, origins)
            longest = attribute(node, "max_gram_length")
            if len(attribute(node, "ngram_counts")) > longest:
                raise _UnsupportedTextError(
                    "the vectorizer has a function as its analyzer, which the export lacks; train "
                    "with a token_pattern"
                )
            has_ngrams = longest > 1
            tokeniser = _tokeniser(graph, splitter, column, [*numbers], has_ngrams)
        except _UnsupportedTextError as reason:
            raise RefusedError([graph.refusal(splitter, str(reason))]) from None
        node.input[0] = graph.new_name(f"{column.input}_tokens")
        replace_attribute(node, "pool_strings", "pool_int64s", [numbers[it] for it in pool])
        found.append(Tokens(node.input[0], column, {**tokeniser, "Lowercase": lowercases}))
    return found


def _source_of(graph: Graph, splitter: onnx.NodeProto, origins: Origins) -> tuple[Column, bool]:
    """The column that is split, and whether it is put in lower case first."""
    if not graph.is_from_scikit_learn:
        raise _UnsupportedTextError(
            "dlr splits text only as scikit-learn does, and skl2onnx did not export this model; "
            "split the text in the app, and give the model the tokens"
        )
    lowercases = False
    name = splitter.input[0]
    for _ in graph.producers:
        if name in origins or (node := graph.producers.get(name)) is None:
            break
        name = node.input[0]
        # With the option `keep_empty_string`, each text is normalised by itself.
        if node.op_type == "Scan" and len(steps := attribute(node, "body").node) == 1:
            node = steps[0]
        if node.op_type == "StringNormalizer" and attribute(node, "case_change_action") == "LOWER":
            # skl2onnx asks for lower case even for `lowercase=False`, which shows only here.
            lowercases = not attribute(node, "is_case_sensitive")
        elif node.op_type not in ("Identity", "Reshape"):
            name = ""
    if len(columns := origins.get(name, ())) != 1:
        raise _UnsupportedTextError(
            "its text is not one column of an input as it is; give the vectorizer one column, "
            "with no step before it"
        )
    return columns[0], lowercases


def _tokeniser(
    graph: Graph, splitter: onnx.NodeProto, column: Column, vocabulary: list[str], has_ngrams: bool
) -> dict[str, object]:
    expression = attribute(splitter, "tokenexp")
    if expression is None or attribute(splitter, "mark") or attribute(splitter, "mincharnum") != 1:
        raise _UnsupportedTextError(
            "dlr does not split text at separators; export the model without that option"
        )
    if expression == _EACH_CHARACTER and all(len(it) == 1 for it in vocabulary):
        return {"Type": "Characters", "Vocabulary": "".join(vocabulary)}
    # The default pattern finds no word of one letter, so such a word shows a pattern of the user's.
    if expression == _EXPORTED_DEFAULT and all(len(it) > 1 for it in vocabulary):
        expression = _DEFAULT_PATTERN
        say(f"{column.input!r} is split into words by scikit-learn's default, {expression}")
    if (pattern := word_pattern(expression, has_ngrams)) is None:
        raise _UnsupportedTextError(
            f"dlr cannot split text by the pattern {expression}; train with one that repeats a "
            r"single class of characters, such as \w+, \S+ or [a-z']{2,}"
        )
    if odd := [it for it in vocabulary if " " in it or not it]:
        raise _UnsupportedTextError(
            f"its vocabulary has {odd[0]!r} as one word, which no text is split into; train "
            "without that term"
        )
    return {
        "Type": "Words",
        "Vocabulary": " ".join(vocabulary),
        "Alphabet": pattern.alphabet,
        "Shortest": pattern.shortest,
        "StopWords": _stop_words(graph, column, vocabulary) if has_ngrams else "",
    }


def _stop_words(graph: Graph, column: Column, vocabulary: list[str]) -> str:
    """The words that n-grams reach across. skl2onnx does not export them, so the user must."""
    key = f"stop_words.{column.input}"
    if (stated := graph.stated(key)) is not None:
        if counted := sorted({*stated.split()} & {*vocabulary}):
            raise _UnsupportedTextError(
                f"{key} has {counted[0]!r}, which this vectorizer counts; state its own stop "
                "words, and give vectorizers with other ones a column of their own"
            )
        return " ".join(stated.split())
    doubt = (
        f"the export does not say whether the vectorizer of {column.input!r} has stop words. If it "
        "has, n-grams that reach across one are not counted, and results differ from "
        "scikit-learn's. State them, or that there are none, before saving the model: "
        f"model.metadata_props.add(key={key!r}, "
        "value=' '.join(vectorizer.get_stop_words() or []))"
    )
    if _USUAL_STOP_WORDS.isdisjoint(vocabulary):
        raise _UnsupportedTextError(doubt)
    warn(doubt)
    return ""

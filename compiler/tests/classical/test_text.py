"""A vectorizer whose export has lost what it counts is refused."""

import pytest
from sklearn.feature_extraction.text import CountVectorizer

from compiler.tests.classical import data
from compiler.tests.classical.trial import Example
from dlr_compile import CompileError
from dlr_compile._onnx.classical.adaptation import adapt_classical_model


@pytest.mark.parametrize(
    ("vectorizer", "stated", "words"),
    [
        (CountVectorizer(analyzer=str.split), None, "a function as its analyzer"),
        (CountVectorizer(ngram_range=(1, 2), stop_words="english"), None, "get_stop_words"),
        (CountVectorizer(ngram_range=(1, 2)), "and the", "'the', which this vectorizer counts"),
    ],
)
def test_a_vectorizer_that_would_count_otherwise_is_refused(vectorizer, stated, words, tmp_path):
    _, model = Example(vectorizer, "none", data.reviews).trained()
    if stated:
        model.metadata_props.add(key="stop_words.X", value=stated)
    with pytest.raises(CompileError, match=words):
        adapt_classical_model(model, tmp_path)

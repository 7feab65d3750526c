"""A made-up table of customers, with the kinds of column that real ones have."""

import numpy as np
import pandas as pd

TRAINING_ROWS = 150
NUMBERS = ["age", "income", "visits"]
CATEGORIES = ["city", "plan type"]

_CITIES = ["Paris", "Köln", "São Paulo", "007"]
# Words of several scripts and of one letter, stop words, and letters with combining marks.
_WORDS = [
    *("great", "Bad", "slow", "FAST", "the", "of", "a", "I", "isn't", "wi_fi", "4g", "café"),
    *("ΟΔΟΣ", "हिन्दी", "価格", "x²"),
]
_GAPS = [" ", " ", " ", ", ", "  ", "!\n", "-"]


def customers(rows, seed):
    random = np.random.default_rng(seed)

    def review():
        count = random.integers(0, 9)
        pairs = zip(random.choice(_WORDS, count), random.choice(_GAPS, count), strict=True)
        return "".join(word + gap for word, gap in pairs)

    return pd.DataFrame(
        {
            "age": random.normal(40, 12, rows).round(1),
            "income": random.lognormal(1, 0.5, rows).astype("float32"),
            "visits": random.integers(0, 9, rows),
            "year": random.choice([2019, 2021, 2024], rows),
            "is_member": random.random(rows) < 0.4,
            "city": random.choice(_CITIES, rows),
            "plan type": random.choice(["basic", "plus", "pro"], rows),
            "review": [review() for _ in range(rows)],
        }
    )


def targets(table):
    """Each kind of target, by name. All follow from the table, with some noise."""
    amount = (table["age"] - 40) / 12 + np.log(table["income"]) - table["visits"] / 4
    amount += (table["city"] == "Köln") + table["review"].str.contains("great") * 1.5
    amount = amount.to_numpy("float64") + np.random.default_rng(0).normal(0, 0.4, len(table))
    quarter = np.searchsorted(np.quantile(amount, [0.25, 0.5, 0.75]), amount)
    texts = np.array(["low", "très bas", 'a "fair" one', "high"])[quarter]
    answers = np.where(quarter < 2, "no", "yes")
    return {
        "none": None,
        "amount": amount,
        "amounts": np.stack([amount, amount**2], 1),
        "texts": texts,
        "two texts": answers,
        "integers": np.array([7, -1, 30, 3])[quarter],
        "two integers": np.where(quarter < 2, 3, 7),
        "positions": quarter,
        "two positions": quarter // 2,
        "two targets": np.stack([texts, answers], 1),
    }


def as_floats(table):
    """The numbers alone, on like scales, as the array that most examples train on."""
    return ((table[[*NUMBERS, "is_member"]] - [40, 3, 4, 0]) / [12, 1.5, 3, 1]).to_numpy("float32")


def as_doubles(table):
    return as_floats(table).astype("float64")


def with_missing_floats(table):
    array = as_floats(table).copy()
    array[::5, 0] = array[1::7, 2] = np.nan
    return array


def with_missing_cells(table):
    table = table.copy()
    table.loc[::5, "age"] = table.loc[1::7, "income"] = table.loc[2::6, "city"] = np.nan
    table.loc[3::8, "plan type"] = ""
    return table


def with_unknown_categories(table):
    """New rows get categories that the training rows lack."""
    table = with_missing_cells(table)
    if len(table) != TRAINING_ROWS:
        table.loc[::4, "city"] = "Oslo"
        table.loc[1::9, "plan type"] = "Pro"
        table.loc[::3, "year"] = 2030
    return table


def as_strings(table):
    return table[[*CATEGORIES, "review"]].to_numpy(str)


def reviews(table):
    return table["review"].to_numpy(str)

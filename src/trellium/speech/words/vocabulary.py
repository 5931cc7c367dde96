"""The words that a recogniser knows, and their prior probabilities."""

import math
from collections.abc import Mapping, Sequence

from trellium.errors import DataError
from trellium.formats.table import fold

_PUNCTUATION = ' .,;:!?"\u201c\u201d'


def word_key(text: str) -> str:
    """Return the form in which words are compared: without case or punctuation at the ends."""
    return fold(text.strip(_PUNCTUATION) or text)


def resolve_priors(priors: Mapping[str, float] | str, words: Sequence[str]) -> dict[str, float]:
    """Return a probability per word from "uniform", a mapping, or text such as "yes=2,no=1".

    Weights are relative. "*" stands for each word that is not named, and must be given if any is.
    """
    if isinstance(priors, str):
        priors = {"*": 1} if priors.strip().lower() == "uniform" else _parsed(priors)
    given = {word_key(word): weight for word, weight in priors.items()}
    if unknown := sorted(set(given) - {"*", *map(word_key, words)}):
        raise DataError(f"priors name {unknown[0]!r}, which is not a word of this vocabulary")
    if "*" not in given and (missing := [word for word in words if word_key(word) not in given]):
        raise DataError(
            f"priors leave out {missing[0]!r}. Name every word, or give the rest a weight: '*=1'."
        )
    return normalised({word: given.get(word_key(word), given.get("*", 0)) for word in words})


def _parsed(text: str) -> dict[str, float]:
    try:
        pairs = (item.rsplit("=", 1) for item in text.split(","))
        return {word.strip(): float(weight) for word, weight in pairs}
    except ValueError:
        raise DataError(f"priors are {text!r}, expected 'uniform' or, say, 'yes=2,no=1'") from None


def normalised(weights: Mapping[str, float]) -> dict[str, float]:
    total = sum(weights.values())
    if not 0 < total < math.inf or min(weights.values()) < 0:
        raise DataError("priors must be finite, not negative, and not all zero")
    return {str(word): float(weight / total) for word, weight in weights.items()}

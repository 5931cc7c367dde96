"""What a recogniser reports for a recording."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from trellium.errors import TrelliumError


class Word(NamedTuple):
    """A word, its place in seconds, and its posterior probability."""

    word: str
    start: float
    end: float
    confidence: float


@dataclass(frozen=True)
class Transcript:
    """The words of one recording: none if it is silent, or if `error` says it could not be read.

    `posteriors` gives the probability of each candidate text, the most probable first.
    """

    path: str
    words: tuple[Word, ...] = ()
    posteriors: Mapping[str, float] = field(default_factory=dict)
    tags: Mapping[str, str] = field(default_factory=dict)
    error: TrelliumError | None = None

    @property
    def text(self) -> str:
        return " ".join(word.word for word in self.words)

    def to_json(self, top: int | None = None) -> str:
        """Return one line of JSON, with the `top` most probable candidates."""
        record: dict[str, Any] = {
            "path": self.path,
            "text": self.text,
            "words": [word._asdict() for word in self.words],
            "tags": dict(self.tags),
            "posteriors": dict(list(self.posteriors.items())[:top]),
        }
        if self.error is not None:
            record["error"] = str(self.error)
        return json.dumps(record)

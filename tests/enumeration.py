"""The definition of an HMM: list every path. It shares no code with the package."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np
from scipy.special import logsumexp


@dataclass
class Plain:
    start: np.ndarray
    transitions: np.ndarray
    end: np.ndarray | None
    n_states: int  # the rest are silent

    def routes(self, scores):
        """Yield (states visited, log probability); `scores` is (frames, emitting states)."""

        def extend(route, log_p, t):
            last = route[-1] if route else None
            if t == len(scores):
                if self.end is None and (last is None or last < self.n_states):
                    yield route, log_p
                    return
                if self.end is not None and route and self.end[last]:
                    yield route, log_p + np.log(self.end[last])
            row = self.start if last is None else self.transitions[last]
            for state in np.flatnonzero(row):
                if state >= self.n_states:
                    yield from extend((*route, state), log_p + np.log(row[state]), t)
                elif t < len(scores) and scores[t, state] > -np.inf:
                    step = np.log(row[state]) + scores[t, state]
                    yield from extend((*route, state), log_p + step, t + 1)

        yield from extend((), 0.0, 0)

    def paths(self, scores, combine=logsumexp):
        """The log probability of each sequence of emitting states."""
        found = defaultdict(list)
        for route, log_p in self.routes(scores):
            found[tuple(state for state in route if state < self.n_states)].append(log_p)
        return {path: combine(logs) for path, logs in found.items()}

    def log_likelihood(self, scores):
        return logsumexp([*self.paths(scores).values(), -np.inf])

    def posteriors(self, scores):
        out, total = np.zeros(scores.shape), self.log_likelihood(scores)
        for path, log_p in self.paths(scores).items():
            out[np.arange(len(path)), np.array(path, int)] += np.exp(log_p - total)
        return out

    def counts(self, scores):
        """Expected starts, and expected moves with a last column for ending."""
        n_all, total = len(self.start), self.log_likelihood(scores)
        starts, moves = np.zeros(n_all), np.zeros((n_all, n_all + 1))
        for route, log_p in self.routes(scores):
            if route:
                starts[route[0]] += np.exp(log_p - total)
                np.add.at(moves, (route, (*route[1:], n_all)), np.exp(log_p - total))
        return starts, moves


def random_plain(rng, n_states, n_silent=0, ends=False, zeros=0.3):
    n_all = n_states + n_silent
    moves = rng.random((n_all + 1, n_all + 1)) * (rng.random((n_all + 1, n_all + 1)) >= zeros)
    rank = rng.permutation(n_silent)
    moves[n_states:n_all, n_states:n_all] *= rank[:, None] < rank  # no silent loops
    moves[np.arange(n_all + 1), rng.integers(n_states, size=n_all + 1)] += 0.2
    moves[rng.integers(n_all), -1] += 0.2
    moves[:, -1] *= ends
    moves[-1, -1] = 0
    moves /= moves.sum(axis=1, keepdims=True)
    return Plain(moves[-1, :-1], moves[:-1, :-1], moves[:-1, -1] if ends else None, n_states)


def forward_backward(plain, scores):
    """Log-space Forward-Backward and Viterbi for larger models without silent states."""
    with np.errstate(divide="ignore"):
        start, moves = np.log(plain.start), np.log(plain.transitions)
        end = np.zeros(len(start)) if plain.end is None else np.log(plain.end)
    forward, backward, best = [start + scores[0]], [end], start + scores[0]
    for row, later in zip(scores[1:], scores[:0:-1], strict=True):
        forward.append(np.logaddexp.reduce(forward[-1][:, None] + moves, axis=0) + row)
        backward.append(np.logaddexp.reduce(moves + later + backward[-1], axis=1))
        best = (best[:, None] + moves).max(axis=0) + row
    forward, backward = np.array(forward), np.array(backward[::-1])
    total = np.logaddexp.reduce(forward[-1] + end)
    counts = np.zeros(moves.shape)
    for t in range(len(scores) - 1):
        counts += np.exp(forward[t][:, None] + moves + scores[t + 1] + backward[t + 1] - total)
    filtered = np.exp(forward - np.logaddexp.reduce(forward, axis=1)[:, None])
    return total, np.exp(forward + backward - total), filtered, counts, (best + end).max()

"""Between semi-Markov models and HMMs."""

from typing import Any

import numpy as np

from trellium.compute.arrays import Floats, Ints, check_fits
from trellium.errors import ModelError
from trellium.hmm import chain
from trellium.hmm.model import HMM
from trellium.hsmm.durations import Duration, GeometricDuration


def jumps_and_stays(model: HMM) -> tuple[Floats, list[GeometricDuration]]:
    """Where each state goes when it is left, and how long it lasts."""
    if not isinstance(model, HMM):
        raise ModelError(f"found a {type(model).__name__}, expected an HMM")
    if model.silent or model.end is not None:
        raise ModelError("an HMM with silent states or end probabilities has no semi-Markov form")
    moves = model.transitions.copy()
    stays = np.minimum(moves.diagonal(), 1.0)
    np.fill_diagonal(moves, 0)
    lasting = np.flatnonzero(~moves.any(axis=1))
    moves[lasting, lasting] = stays[lasting] = 1
    return moves / moves.sum(axis=1, keepdims=True), [GeometricDuration(stay=p) for p in stays]


def expanded(jumps: HMM, durations: tuple[Duration, ...]) -> tuple[dict[str, Any], Ints]:
    """The arguments of an HMM with a state for each state and age, and whose each one is."""
    from scipy import sparse

    hazards = list(map(_hazards, durations, jumps.transitions.diagonal() > 0))
    sizes = [len(leave) for leave, _ in hazards]
    leave, stay = (np.concatenate(part) for part in zip(*hazards, strict=True))
    owners, edges = np.repeat(np.arange(len(sizes)), sizes), np.cumsum([0, *sizes])
    check_fits(chain.BYTES_PER_ARC * len(owners) * len(sizes), f"an HMM of {len(owners):,} states")
    cells = np.arange(len(owners))
    older = np.minimum(cells + 1, edges[owners + 1] - 1)
    moves = np.append(stay, leave[:, None] * jumps.transitions[owners])
    sources = np.append(cells, np.repeat(cells, len(sizes)))
    targets = np.append(older, np.tile(edges[:-1], len(cells)))
    start = np.zeros(len(cells))
    start[edges[:-1]] = jumps.start
    return {
        "start": start,
        "transitions": sparse.coo_array((moves, (sources, targets)), (len(cells), len(cells))),
        "states": zip(jumps.names(owners), (cells - edges[owners] + 1).tolist(), strict=True),
    }, owners


def _hazards(duration: Duration, renews: bool) -> tuple[Floats, Floats]:
    """By age, the probabilities of leaving and of staying."""
    lengths = duration.lengths(duration.reach or 0)
    if renews and not len(lengths.head):  # or staying and beginning again would be one arc
        lengths = lengths.spelled_out(1)
    lasting = np.logaddexp.accumulate(np.append(lengths.head, lengths.tail)[::-1])[::-1]
    count = np.count_nonzero(lasting > -np.inf)
    leave = np.append(lengths.head, lengths.tail + lengths.leave)[:count]
    stay = np.append(lasting[1:], lengths.tail + lengths.stay)[:count]
    return np.exp(leave - lasting[:count]), np.exp(stay - lasting[:count])

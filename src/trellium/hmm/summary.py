"""A model or a fit as text to read. `description` has the same facts in full."""

import math
import textwrap
from collections.abc import Iterable, Sequence
from itertools import combinations

import numpy as np

from trellium.compute.arrays import Floats
from trellium.emissions import (
    Bernoulli,
    Categorical,
    Emissions,
    Gaussian,
    Independent,
    Mixture,
    Multinomial,
    Poisson,
)
from trellium.hmm.description import DENSE_STATES, dwell_times, runs
from trellium.hmm.learning import Selection
from trellium.hmm.model import HMM
from trellium.hmm.table_series import Series
from trellium.hmm.tables import TableFit, column_names

_STATES, _MATRIX_STATES, _COLUMNS, _SYMBOLS, _RUNS, _WIDTH = 60, 10, 40, 4, 10, 100
_CORRELATED_COLUMNS = 4
_GLUE = "\N{NO-BREAK SPACE}"


def summarize(model: HMM) -> str:
    """The states, what they emit, and the transitions."""
    return "\n\n".join([_heading(model), *_model_parts(model)])


def summarize_fit(result: TableFit) -> str:
    """The fit's figures, the model, and when each state held."""
    fit, series = result.fit, result.series
    ending = "converged" if fit.converged else "not converged"
    source = _counted(fit.n_frames, "row")
    if series.sequence_column:
        source += f" in {_counted(len(series.sequence_names), 'sequence')}"
    heading = (
        f"{_heading(fit.model)}, from {source}\n"
        f"log-likelihood {fit.log_likelihood:.4f}, AIC {fit.aic:.2f}, BIC {fit.bic:.2f}; "
        f"{ending} after {_counted(fit.iterations, 'iteration')}"
    )
    choice = [] if result.selection is None else [_choice(result.selection)]
    return "\n\n".join([*choice, heading, *_model_parts(fit.model), _history(fit.model, series)])


def emission_notes(emissions: Emissions, names: Sequence[str]) -> list[tuple[str, list[str]]]:
    """Titles, each with a few words on every distribution."""
    if isinstance(emissions, Independent):
        edges = np.cumsum([0, *(part.n_columns for part in emissions.parts)])
        parts = zip(emissions.parts, edges, edges[1:], strict=False)
        return [note for part, lo, hi in parts for note in emission_notes(part, names[lo:hi])]
    if isinstance(emissions, Mixture):
        return _mixture_notes(emissions, names)
    if isinstance(emissions, Categorical):
        symbols = emissions.symbols or range(emissions.n_symbols)
        return [(names[0], [_likeliest(symbols, row) for row in emissions.probabilities])]
    if isinstance(emissions, Poisson | Bernoulli | Multinomial):
        is_rate = isinstance(emissions, Poisson)
        values = emissions.rates if isinstance(emissions, Poisson) else emissions.probabilities
        return [
            (f"{name} ({'rate' if is_rate else 'chance'})", [f"{value:.4g}" for value in column])
            for name, column in zip(names, values.T, strict=True)
        ]
    means, variances = emissions.moments()
    notes = [
        (name, list(map(_mean_and_spread, means[:, column], np.sqrt(variances[:, column]))))
        for column, name in enumerate(names)
    ]
    is_correlated = isinstance(emissions, Gaussian) and emissions.covariance in ("full", "tied")
    if isinstance(emissions, Gaussian) and is_correlated and len(names) <= _CORRELATED_COLUMNS:
        matrices, spreads = emissions.covariance_matrices, np.sqrt(variances)
        for a, b in combinations(range(len(names)), 2):
            correlations = matrices[:, a, b] / spreads[:, a] / spreads[:, b]
            notes.append((f"corr({names[a]}, {names[b]})", [f"{r:.2f}" for r in correlations]))
    return notes


def _mixture_notes(mixture: Mixture, names: Sequence[str]) -> list[tuple[str, list[str]]]:
    count, inner = mixture.n_components, emission_notes(mixture.components, names)
    notes = []
    for part in range(count):
        notes.append((f"weight #{part + 1}", [f"{w:.3f}" for w in mixture.weights[:, part]]))
        notes += [(f"{title} #{part + 1}", cells[part::count]) for title, cells in inner]
    return notes


def _mean_and_spread(mean: float, spread: float) -> str:
    if not spread > 0:
        return "-" if math.isnan(mean) else f"{mean:.4g}"
    decimals = 2 - math.floor(math.log10(spread))  # three digits of the spread
    if not -6 <= decimals <= 8:
        return f"{mean:.6g} ± {spread:.3g}"
    return f"{mean:z.{max(decimals, 0)}f} ± {spread:.{max(decimals, 0)}f}"


def _likeliest(names: Sequence[object], probabilities: Floats) -> str:
    order = np.argsort(-probabilities, kind="stable")[
        : np.count_nonzero(probabilities >= 5e-4) or 1
    ]
    shown = [f"{names[index]}: {probabilities[index]:.3f}" for index in order[:_SYMBOLS]]
    return ", ".join(shown + ["..."] * (len(order) > _SYMBOLS))


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def _heading(model: HMM) -> str:
    emissions = model.emissions
    parts = emissions.parts if isinstance(emissions, Independent) else [emissions]
    kinds = " and ".join(dict.fromkeys(type(part).__name__ for part in parts))
    silent = f" and {model.silent} silent" if model.silent else ""
    return f"{_counted(model.n_states, 'state')}{silent}, {kinds} emissions"


def _model_parts(model: HMM) -> list[str]:
    names = [str(name) for name in model.states[:_STATES]]
    chain = [("start", [f"{p:.3f}" for p in model.start[:_STATES]])]
    if model.end is not None:
        chain.append(("end", [f"{p:.3f}" for p in model.end[:_STATES]]))
    silent = ["silent"] * model.silent
    if len(model.states) <= DENSE_STATES:
        chain.append(("long-run share", [f"{p:.1%}" for p in model.stationary()] + silent))
    stays = [f"{t:,.1f}" if t < 1e9 else "for ever" for t in dwell_times(model)]
    chain.append(("mean stay", stays + silent))
    notes = emission_notes(model.emissions, column_names(model))
    tying = model.tying[:_STATES]
    emitted = [(title, [cells[d] for d in tying]) for title, cells in notes[:_COLUMNS]]
    has_spreads = any("±" in cells[0] for _, cells in emitted)
    title = "What each state emits" + " (mean ± standard deviation)" * has_spreads
    parts = [
        f"{title}\n{_grid('state', names[: model.n_states], emitted)}",
        f"How states follow one another\n{_grid('state', names, chain + _moves(model, names))}",
    ]
    if len(model.states) > _STATES or len(notes) > _COLUMNS:
        parts.append(f"At most {_STATES} states and {_COLUMNS} columns are shown. JSON has all.")
    return parts


def _moves(model: HMM, names: list[str]) -> list[tuple[str, list[str]]]:
    if len(model.states) <= _MATRIX_STATES:
        columns = zip(names, model.transitions.T, strict=True)
        return [(f"to {name}", [f"{p:.3f}" if p else "-" for p in into]) for name, into in columns]
    sources, targets, probabilities = model.arcs
    leaving = (sources == state for state in range(len(names)))
    return [("to", [_likeliest(model.names(targets[own]), probabilities[own]) for own in leaving])]


def _grid(corner: str, rows: Sequence[str], columns: Iterable[tuple[str, Sequence[str]]]) -> str:
    """Aligned columns, continued in a new block where a line would get too long."""
    margin = max(map(len, [corner, *rows]))
    stubs = [f"  {stub:<{margin}}" for stub in [corner, *rows]]
    blocks = [stubs]
    for title, given in columns:
        cells = [title, *given[: len(rows)]]
        width, side = max(map(len, cells)), "<" if ": " in cells[-1] else ">"
        if blocks[-1] is not stubs and len(blocks[-1][0]) + width + 3 > _WIDTH:
            blocks.append(stubs)
        lines = zip(blocks[-1], cells, strict=True)
        blocks[-1] = [f"{line}   {cell:{side}{width}}" for line, cell in lines]
    return "\n\n".join("\n".join(map(str.rstrip, block)) for block in blocks)


def _choice(selection: Selection) -> str:
    fits, best = selection.fits.values(), selection.best
    verdicts = [
        "chosen" if each is best else "collapsed" if each.model.emissions.collapsed() else ""
        for each in fits
    ]
    columns = [
        ("log-likelihood", [f"{each.log_likelihood:.4f}" for each in fits]),
        ("parameters", [f"{each.n_parameters:,}" for each in fits]),
        ("AIC", [f"{each.aic:.2f}" for each in fits]),
        ("BIC", [f"{each.bic:.2f}" for each in fits]),
        ("", verdicts),
    ]
    grid = _grid("states", [str(count) for count in selection.fits], columns)
    return f"Number of states, by lowest {selection.criterion.upper()}\n{grid}"


def _history(model: HMM, series: Series) -> str:
    with series.locating_errors():
        path = model.viterbi(series.sequences, labels=series.labels).states
    order = series.sequences.order
    found = runs(path if order is None else path[order], series.bounds)
    names = [str(name) for name in model.states[: min(model.n_states, _STATES)]]
    margin, most = max(map(len, names)), _RUNS if len(names) <= 4 else 2
    lines = ["When each state held, on the most probable path"]
    for state, name in enumerate(names):
        starts, lengths = found.starts[found.states == state], found.lengths[found.states == state]
        longest = np.sort(np.argsort(-lengths, kind="stable")[:most])
        spans = ", ".join(_span(series, starts[run], lengths[run]) for run in longest)
        extent = f"{_counted(lengths.sum(), 'row')} in {_counted(len(starts), 'run')}"
        text = f"{extent}{', the longest' * (len(starts) > most)}: {spans}" if spans else "never"
        lines += textwrap.wrap(
            text,
            _WIDTH,
            initial_indent=f"  {name:<{margin}}   ",
            subsequent_indent=" " * (margin + 5),
            break_on_hyphens=False,
        )
    return "\n".join(lines).replace(_GLUE, " ")


def _span(series: Series, start: int, length: int) -> str:
    first, last = series.when(start), series.when(start + length - 1)
    text = first if first == last else f"{first} to {last}"
    if text.count("line ") == 2:
        text = f"lines {text.replace('line ', '')}"
    if series.sequence_names and series.time_column:
        name = series.sequence_names[np.searchsorted(series.bounds, start, "right") - 1]
        text += f" ({series.sequence_column} {name})"
    return text.replace(" ", _GLUE)

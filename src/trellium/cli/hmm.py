"""`trellium hmm`. The library is imported inside the commands, after the threads are set."""

import sys
from typing import TYPE_CHECKING, Annotated, Literal

from cyclopts import App, Parameter

from trellium.cli.common import (
    GUESSED,
    Json,
    OptionalOutput,
    Output,
    Seed,
    TableOptions,
    Threads,
    as_json,
    check_output,
    progress_bars,
    using_threads,
    write_text,
)
from trellium.cli.hmm_options import (
    DESIGN,
    LAYOUT,
    TRAINING,
    Design,
    Layout,
    Training,
    parse_states,
)
from trellium.cli.messages import say
from trellium.errors import DataError

if TYPE_CHECKING:
    from trellium.formats.table import Table
    from trellium.hmm import HMM
    from trellium.hmm.tables import Columns, Series

app = App(name="hmm", help="Learn hidden Markov models from tables, and use them.")

_TABLE_HELP = "CSV, TSV, Parquet or .npy, a row per step; - is standard input."
TablePath = Annotated[str, Parameter(help=_TABLE_HELP)]
ModelPath = Annotated[str, Parameter(help="A model saved by fit, or by HMM.save.")]


@app.command(sort_key=1)
def fit(
    table: TablePath,
    /,
    *,
    states: Annotated[
        str | None,
        Parameter(help="A number; a range such as 2-5, or auto, to choose from; or names, as a,b."),
    ] = None,
    init: Annotated[str | None, Parameter(help="Go on training this saved model.")] = None,
    output: OptionalOutput = None,
    json: Json = False,
    seed: Seed = 0,
    threads: Threads = None,
    layout: Layout = LAYOUT,
    design: Design = DESIGN,
    training: Training = TRAINING,
    reading: TableOptions = GUESSED,
) -> None:
    """Learn a model from a table, and summarise it.

    Unless told otherwise, numbers are Gaussian, text is categorical, dates and IDs are left out.
    """
    _check_purpose(states, init, layout, design, training)
    options = design.arguments() | training.arguments()
    with using_threads(threads), progress_bars() as report:
        check_output(output, table)
        report("Reading", 0, None)
        from trellium.hmm import HMM, description, summary, tables

        options |= {"seed": seed, "progress": lambda done, _: report("Training", done, None)}
        if init is None:
            rows = _read_table(table, reading, layout.names())
            report("Comparing starts", 0, None)
            wanted = parse_states(states, len(rows))
            result = tables.fit_table(rows, wanted, **layout.arguments(), **options)
        else:
            model = HMM.load(init)
            result = tables.refit_series(model, _series(model, table, layout, reading), **options)
        text = as_json(description.describe_fit(result)) if json else summary.summarize_fit(result)
        if output is not None:
            result.fit.model.save(output)
    if not result.fit.converged:
        say("warning", "training stopped before it converged. Raise --max-iterations to go on.")
    if output in ("-", "/dev/stdout"):
        print(text, file=sys.stderr)
    else:
        write_text(text)


@app.command(sort_key=2)
def decode(
    model: ModelPath,
    table: TablePath,
    /,
    *,
    method: Annotated[
        Literal["viterbi", "posterior", "filter"],
        Parameter(help="The best path; each row's likeliest state; or that without look-ahead."),
    ] = "viterbi",
    output: Output = "-",
    seed: Seed = 0,
    threads: Threads = None,
    layout: Layout = LAYOUT,
    reading: TableOptions = GUESSED,
) -> None:
    """Write the table's rows as CSV, with a state and a probability per state."""
    with using_threads(threads):
        check_output(output, table, model)
        with progress_bars() as report:
            report("Reading", 0, None)
            from trellium.hmm import HMM, tables

            loaded = HMM.load(model)
            series = _series(loaded, table, layout, reading)
            report("Decoding", 0, None)
            decoding = tables.decode_series(loaded, series, method)
        _write_table(output, series.table, decoding.columns())


@app.command(sort_key=3)
def score(
    model: ModelPath,
    table: TablePath,
    /,
    *,
    each: Annotated[
        bool, Parameter(help="Write CSV with a row per sequence.", show_default=False)
    ] = False,
    json: Json = False,
    output: Output = "-",
    seed: Seed = 0,
    threads: Threads = None,
    layout: Layout = LAYOUT,
    reading: TableOptions = GUESSED,
) -> None:
    """Print the log-likelihood of a table, in nats."""
    with using_threads(threads):
        check_output(output, table, model)
        with progress_bars() as report:
            report("Scoring", 0, None)
            from trellium.hmm import HMM, description, tables

            loaded = HMM.load(model)
            scores = tables.score_series(loaded, _series(loaded, table, layout, reading))
        if json:
            write_text(as_json(description.describe_scores(scores)), output)
        elif each:
            _write_table(output, None, scores.columns())
        else:
            write_text(repr(scores.total), output)


@app.command(sort_key=4)
def sample(
    model: ModelPath,
    /,
    *,
    length: Annotated[
        int | None,
        Parameter(help="Rows per sequence. Default: 100, or until the model ends by itself."),
    ] = None,
    sequences: Annotated[int, Parameter(help="How many sequences to draw.")] = 1,
    output: Output = "-",
    seed: Seed = 0,
    threads: Threads = None,
) -> None:
    """Draw sequences from a model, as CSV with their states."""
    with using_threads(threads):
        check_output(output, model)
        from trellium.hmm import HMM, tables

        loaded = HMM.load(model)
        if length is None and loaded.end is None:
            length = 100
        _write_table(output, None, tables.sample_columns(loaded, length, sequences, seed=seed))


@app.command(sort_key=5)
def show(
    model: ModelPath,
    /,
    *,
    json: Json = False,
    output: Output = "-",
    seed: Seed = 0,
    threads: Threads = None,
) -> None:
    """Print a model's parameters, with dwell times and long-run shares."""
    with using_threads(threads):
        check_output(output, model)
        from trellium.hmm import HMM, description, summary

        loaded = HMM.load(model)
        text = as_json(description.describe(loaded)) if json else summary.summarize(loaded)
        write_text(text, output)


@app.command(sort_key=6)
def plot(
    model: ModelPath,
    table: Annotated[str | None, Parameter(help=_TABLE_HELP)] = None,
    /,
    *,
    output: Annotated[str, Parameter(name=("--output", "-o"), help="A .png, .svg or .pdf file.")],
    kind: Annotated[
        Literal["series", "trellis", "states"] | None,
        Parameter(help="Default: series with a table, and the state diagram without."),
    ] = None,
    first: Annotated[int, Parameter(help="The first step to draw, counting from 1.")] = 1,
    steps: Annotated[
        int | None, Parameter(help="How many steps to draw. Default: all, or 30 for a trellis.")
    ] = None,
    format: Annotated[
        Literal["png", "svg", "pdf"] | None, Parameter(help="Default: from the output's name.")
    ] = None,
    seed: Seed = 0,
    threads: Threads = None,
    layout: Layout = LAYOUT,
    reading: TableOptions = GUESSED,
) -> None:
    """Draw the series coloured by state, the trellis with the best path, or the state diagram."""
    if table is None and kind in ("series", "trellis"):
        raise DataError(f"--kind {kind} needs a table after the model")
    if first < 1:
        raise DataError(f"--first is {first}, expected 1 or more")
    with using_threads(threads), progress_bars() as report:
        check_output(output, table, model)
        report("Drawing", 0, None)
        from trellium import plot as plots
        from trellium.hmm import HMM

        chosen, loaded = format or plots.image_format(output), HMM.load(model)
        if table is None or kind == "states":
            figure = plots.state_diagram(loaded)
        else:
            series = _series(loaded, table, layout, reading)
            draw = plots.trellis_diagram if kind == "trellis" else plots.series_plot
            with series.locating_errors():
                figure = draw(
                    loaded,
                    series.sequences,
                    labels=series.labels,
                    times=series.times(as_typed=kind == "trellis"),
                    time_name=series.time_column,
                    first=first - 1,
                    steps=steps,
                )
        plots.save(figure, output, chosen)


def _check_purpose(
    states: str | None, init: str | None, layout: Layout, design: Design, training: Training
) -> None:
    if init is not None:
        if fixed := ["states"] * (states is not None) + list(design.arguments()):
            raise DataError(f"--{fixed[0].replace('_', '-')} is for a new model, not for --init")
    elif training.frozen is not None:
        raise DataError("--frozen keeps parameters of a saved model, so it needs --init MODEL")
    elif states is None and layout.labels is None:
        raise DataError("say how many states to learn: --states 2, --states 2-5 or --states auto")


def _read_table(path: str, reading: TableOptions, names: list[str]) -> "Table":
    from trellium.formats.table import read_table

    return read_table(path, known_names=names, **vars(reading))


def _series(model: "HMM", path: str, layout: Layout, reading: TableOptions) -> "Series":
    from trellium.hmm.tables import read_series

    table = _read_table(path, reading, [*layout.names(), *(model.columns or ())])
    return read_series(model, table, **layout.arguments())


def _write_table(path: str, table: "Table | None", columns: "Columns") -> None:
    from trellium import store
    from trellium.formats.table import write_csv

    with store.output(path) as file:
        write_csv(file, table, columns)

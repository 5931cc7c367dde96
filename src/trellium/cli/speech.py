"""`trellium speech`."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Annotated, Literal

from cyclopts import App, Parameter, validators

from trellium.cli.common import (
    GUESSED,
    Json,
    Output,
    Seed,
    TableOptions,
    Threads,
    progress_bars,
    using_threads,
    write_text,
)
from trellium.cli.messages import say

if TYPE_CHECKING:
    from trellium.speech import Transcript, Utterance

app = App(name="speech")

_SOME_UNREAD = 1
_LISTED_WORDS = 20

UnusedSeed = Annotated[Seed, Parameter(help="Changes nothing: no choice here is random.")]


@app.command(sort_key=1)
def train(
    manifest: str,
    /,
    *,
    output: Output,
    method: Literal["mixtures", "codebook", "templates"] = "mixtures",
    states: int | None = None,
    components: int | None = None,
    codewords: int | None = None,
    copies: int | None = None,
    rate: int = 8000,
    formants: bool = False,
    priors: str | None = None,
    seed: Seed = 0,
    threads: Threads = None,
    reading: TableOptions = GUESSED,
) -> None:
    """Learn to recognise words, or fixed phrases, from recordings of them.

    Parameters
    ----------
    manifest
        A table with the columns path and text: one word or phrase per recording.
    method
        HMMs with Gaussian mixtures, discrete HMMs on a codebook, or template matching.
    states
        States in each word. Default: by its length.
    components
        Gaussians in each state. Default: by the amount of data.
    codewords
        The size of each codebook. Default: by the amount of data.
    copies
        Copies of each recording to learn at other speeds and in noise. Default: by their number.
    rate
        The sample rate to which all sound is brought.
    formants
        Add three formants to the features.
    priors
        'uniform', or weights such as 'yes=3,*=1'. Default: as often as in the manifest.
    """
    with using_threads(threads):
        from trellium import speech, store

        utterances = speech.read_manifest(manifest, required=["text"], **vars(reading))
        store.check_writable(output, inputs=[manifest, *_files(utterances)])
        with progress_bars() as report:
            recognizer, counts, skipped = speech.train_words(
                utterances,
                method=method,
                states=states,
                components=components,
                codewords=codewords,
                copies=copies,
                rate=rate,
                formants=formants,
                priors=priors,
                seed=seed,
                progress=report,
            )
        for line in skipped:
            say("skipped", line)
        recognizer.save(output)
    listed = [f"{word} ({count})" for word, count in counts.items()]
    if len(listed) > _LISTED_WORDS:
        listed[_LISTED_WORDS:] = [f"and {len(listed) - _LISTED_WORDS:,} more"]
    used = f"{sum(counts.values()):,} of {len(utterances):,} recordings"
    say("note", f"learned from {used}: {', '.join(listed)}")  # standard output may hold the model


@app.command(sort_key=2)
def transcribe(
    inputs: list[str],
    /,
    *,
    model: str,
    json: Json = False,
    top: Annotated[int, Parameter(validator=validators.Number(gte=0))] = 5,
    priors: str | None = None,
    output: Output = "-",
    seed: UnusedSeed = 0,
    threads: Threads = None,
    reading: TableOptions = GUESSED,
) -> int:
    """Say which word each recording holds: a line each of path, word and confidence.

    Parameters
    ----------
    inputs
        Recordings, or a manifest: a table with the column path.
    model
        A file made by `trellium speech train`.
    top
        How many words' posterior probabilities the JSON lists.
    priors
        'uniform', or weights such as 'yes=3,no=1,*=0'. Default: the model's.
    """
    with using_threads(threads):
        from trellium import speech, store

        recognizer = speech.WordRecognizer.load(model)
        if priors is not None:
            recognizer = recognizer.with_priors(priors)
        utterances = speech.list_recordings(inputs, **vars(reading))
        store.check_writable(output, inputs=[model, *inputs, *_files(utterances)])
        is_batch = len(utterances) > 1 or any(utterance.place for utterance in utterances)
        transcripts = []
        with progress_bars() as report:
            for transcript in recognizer.transcribe(utterances):
                transcripts.append(transcript)
                report("Recognising", len(transcripts), len(utterances))
        errors = [one.error for one in transcripts if one.error is not None]
        if errors and not is_batch:
            raise errors[0]
        for error in errors:
            say("error", error)
        write_text(
            "\n".join(one.to_json(top) if json else _line(one) for one in transcripts), output
        )
    return _SOME_UNREAD if errors else 0


@app.command(sort_key=3)
def features(
    recording: str,
    /,
    *,
    rate: int | None = None,
    output: Output = "-",
    seed: UnusedSeed = 0,
    threads: Threads = None,
) -> None:
    """Write a recording's energy, MFCCs, deltas and formants as CSV, a row per frame.

    Parameters
    ----------
    recording
        WAV, FLAC or another kind of sound file.
    rate
        The sample rate to analyse at. Default: the recording's, up to 16000.
    """
    with using_threads(threads):
        from trellium import speech, store
        from trellium.formats.table import write_csv

        store.check_writable(output, inputs=[recording])
        columns = speech.feature_table(recording, rate=rate)
        with store.output(output) as file:
            write_csv(file, None, columns)


def _files(utterances: Iterable["Utterance"]) -> list[str]:
    return [str(utterance.file) for utterance in utterances if utterance.file]


def _line(transcript: "Transcript") -> str:
    confidence = " ".join(f"{word.confidence:.3f}" for word in transcript.words)
    return f"{transcript.path}\t{transcript.text}\t{confidence}"

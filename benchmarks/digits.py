"""Spoken digits (FSDD): the three recognisers beside hmmlearn and dtaidistance.

    python benchmarks/digits.py ../shared/data/speech/fsdd [--no-peers]

One thread. Our times include reading the files and computing features, with kernels already
compiled. The peers are given finished MFCCs, and are not charged for them.
"""

import argparse
import csv
import logging
import tarfile
import tempfile
import time
from pathlib import Path

from timing import best_seconds, machine, print_header, print_row, use_cores

use_cores(1)

import numpy as np  # noqa: E402

from trellium import speech  # noqa: E402
from trellium.emissions.clustering import kmeans, nearest  # noqa: E402

TIMED_QUERIES = 30


def unpack(source, folder):
    """Return the training and the test utterances."""
    with tarfile.open(source / "fsdd.tar") as archive:
        archive.extractall(folder, filter="data")
    with (source / "manifest.tsv").open() as file:
        rows = list(csv.DictReader(file, delimiter="\t"))
    return [
        [
            speech.Utterance(folder / r["path"], r["text"], r["speaker"])
            for r in rows
            if r["split"] == split
        ]
        for split in ("train", "test")
    ]


def timed(job):
    started = time.perf_counter()
    return job(), time.perf_counter() - started


def accuracy(texts, test):
    right = sum(text == utterance.text for text, utterance in zip(texts, test, strict=True))
    return f"{right / len(test):.1%} ({right}/{len(test)})"


def ours(method):
    def train(utterances):
        recognizer = speech.train_words(utterances, method=method).recognizer
        return lambda test: [transcript.text for transcript in recognizer.transcribe(test)]

    return train


def plain_features(utterances):
    front_end = speech.FrontEnd(speech.Framing(8000))
    cepstra = front_end.mfcc([utterance.read() for utterance in utterances])
    return dict(zip(utterances, map(speech.with_deltas, cepstra), strict=True))


def hmmlearn_words(features, build, states=8):
    """A left-to-right model per word. `build` gets the frames of an even split, by state."""

    def train(utterances):
        models = {}
        for word in sorted({utterance.text for utterance in utterances}):
            takes = [features[u] for u in utterances if u.text == word]
            frames = np.concatenate(takes)
            path = np.concatenate([np.arange(len(take)) * states // len(take) for take in takes])
            model = models[word] = build([frames[path == state] for state in range(states)])
            moves = 0.8 * np.eye(states) + 0.2 * np.eye(states, k=1)
            model.startprob_, model.transmat_ = np.eye(states)[0], moves / moves.sum(1)[:, None]
            model.fit(frames, [len(take) for take in takes])
        return lambda test: [max(models, key=lambda w: models[w].score(features[u])) for u in test]

    return train


def hmmlearn_gaussian(parts):
    from hmmlearn import hmm

    model = hmm.GaussianHMM(len(parts), n_iter=10, init_params="")
    model.means_ = np.array([part.mean(axis=0) for part in parts])
    model.covars_ = np.array([part.var(axis=0) for part in parts])
    return model


def hmmlearn_mixture(parts, count=4):
    from hmmlearn import hmm

    rng = np.random.default_rng(0)
    model = hmm.GMMHMM(len(parts), count, n_iter=10, init_params="", random_state=0)
    model.weights_ = np.full((len(parts), count), 1 / count)
    model.means_ = np.array([kmeans(part, count, rng)[0] for part in parts])
    model.covars_ = np.array([[part.var(axis=0)] * count for part in parts])
    return model


def hmmlearn_discrete(parts):
    from hmmlearn import hmm

    model = hmm.CategoricalHMM(
        len(parts), n_features=256, n_iter=10, init_params="", emissionprob_prior=1.1
    )
    counts = np.array([np.bincount(part.ravel(), minlength=256) + 0.1 for part in parts])
    model.emissionprob_ = counts / counts.sum(axis=1, keepdims=True)
    return model


def quantised(features, train):
    frames = np.concatenate([features[utterance] for utterance in train])
    spread = frames.std(axis=0)
    centres, _ = kmeans(frames / spread, 256, np.random.default_rng(0))
    return {key: nearest(value / spread, centres)[:, None] for key, value in features.items()}


def dtaidistance_row(query, templates):
    from dtaidistance import dtw_ndim

    return [dtw_ndim.distance_fast(query, template) for template in templates]


def dtaidistance_words(features):
    statics = {key: np.ascontiguousarray(value[:, 1:13]) for key, value in features.items()}

    def train(utterances):
        templates = [statics[utterance] for utterance in utterances]
        return lambda test: [
            utterances[np.argmin(dtaidistance_row(statics[u], templates))].text for u in test
        ]

    return train


def official_split(systems, train, test):
    seconds = sum(utterance.read().seconds for utterance in test)
    print_header("Official split", "Accuracy", "Training (s)", "Real-time factor")
    for name, system in systems.items():
        recognise, training = timed(lambda system=system: system(train))
        texts, recognition = timed(lambda recognise=recognise: recognise(test))
        print_row(name, accuracy(texts, test), f"{training:.2f}", f"{recognition / seconds:.4f}")


def speakers_left_out(systems, everything):
    speakers = sorted({utterance.speaker for utterance in everything})
    print_header("Each speaker left out", "All", *speakers)
    for name, system in systems.items():
        folds = []
        for speaker in speakers:
            test = [u for u in everything if u.speaker == speaker]
            folds.append((system([u for u in everything if u.speaker != speaker])(test), test))
        pooled = ([item for part in parts for item in part] for parts in zip(*folds, strict=True))
        print_row(name, accuracy(*pooled), *(accuracy(*fold).split()[0] for fold in folds))


def warping_speed(features, train, test):
    """The same sequences on both sides, through each library's batch call."""
    from dtaidistance import dtw_ndim

    print_header("Time warping alone", "Trellium (s)", "dtaidistance (s)", "Ratio")
    for width in (13, 39):
        templates, queries = (
            [np.ascontiguousarray(features[u][:, :width]) for u in part]
            for part in (train, test[:: len(test) // TIMED_QUERIES])
        )
        bank, both = speech.TemplateBank(templates), queries + templates
        block = ((0, len(queries)), (len(queries), len(both)))
        own = best_seconds(lambda bank=bank, queries=queries: bank.distances(queries))
        peer = best_seconds(
            lambda both=both, block=block, width=width: dtw_ndim.distance_matrix_fast(
                both, width, block=block, compact=True, parallel=False
            )
        )
        label = f"{len(queries)} x {len(templates)} pairs, {width} features"
        print_row(label, f"{own:.3f}", f"{peer:.3f}", f"{peer / own:.1f}x")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", type=Path, help="the folder with fsdd.tar and manifest.tsv")
    parser.add_argument("--no-peers", action="store_true")
    options = parser.parse_args()
    logging.getLogger("hmmlearn").setLevel(logging.ERROR)
    print(machine(), end="\n\n")
    with tempfile.TemporaryDirectory() as folder:
        train, test = unpack(options.source, Path(folder))
        systems = {f"Trellium, {m}": ours(m) for m in ("mixtures", "codebook", "templates")}
        for system in systems.values():
            system(train[::10])(test[:2])  # compiles the kernels
        left_out = {"Trellium, mixtures": ours("mixtures")}
        if not options.no_peers:
            features = plain_features(train + test)
            systems |= {
                "hmmlearn, 8 states x 4 Gaussians": hmmlearn_words(features, hmmlearn_mixture),
                "hmmlearn, 256 codewords": hmmlearn_words(
                    quantised(features, train), hmmlearn_discrete
                ),
                "dtaidistance, nearest of 12 cepstra": dtaidistance_words(features),
            }
            left_out["hmmlearn, 8 states"] = hmmlearn_words(features, hmmlearn_gaussian)
        official_split(systems, train, test)
        print()
        speakers_left_out(left_out, train + test)
        if not options.no_peers:
            print()
            warping_speed(features, train, test)


if __name__ == "__main__":
    main()

"""Speech: recordings, their features, and recognisers."""

from trellium.speech.audio import Audio, decode_audio, read_audio
from trellium.speech.dtw import TemplateBank
from trellium.speech.features import FrontEnd, with_deltas
from trellium.speech.frames import Framing
from trellium.speech.lpc import formants
from trellium.speech.manifest import Utterance, list_recordings, read_manifest
from trellium.speech.tabulation import feature_table
from trellium.speech.transcript import Transcript, Word
from trellium.speech.words.recognizer import WordRecognizer
from trellium.speech.words.training import WordTraining, train_words

__all__ = [
    "Audio",
    "Framing",
    "FrontEnd",
    "TemplateBank",
    "Transcript",
    "Utterance",
    "Word",
    "WordRecognizer",
    "WordTraining",
    "decode_audio",
    "feature_table",
    "formants",
    "list_recordings",
    "read_audio",
    "read_manifest",
    "train_words",
    "with_deltas",
]

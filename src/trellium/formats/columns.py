"""Tell measurements from dates and identifiers, given a column's name and values."""

import re
from datetime import date, time, timedelta
from numbers import Real
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

JUDGED_VALUES = 10_000

_MONTH = (
    r"(?:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
    r"|sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)\.?"
)
_CLOCK = r"\d{1,2}:\d\d(?::\d\d)?(?:[.,]\d+)? ?(?:[ap]m)? ?(?:z|utc|gmt|[+-]\d\d(?::?\d\d)?)?"
_DAY = (
    r"\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.](?:\d\d){1,2}"
    rf"|(?:\d\d?\.?[- /]?)?{_MONTH}[- /]?\d+(?:,? \d{{4}})?|\d{{4}}[- ]{_MONTH}(?:[- ]\d\d?)?"
    rf"|\d\d?[- ]{_MONTH}"
)
_PERIOD = r"\d{4}[-: ]?[qmwh]\d\d?|[qh][1-4][-/ ]?\d{4}|\d{4}[-/]\d\d?|\d\d?/\d{4}"
DATE = re.compile(rf"(?:{_DAY})(?:(?:t|,? ){_CLOCK})?|{_PERIOD}|{_CLOCK}|\d{{8}}t\d+z?", re.I)

_CALENDAR_NAME = re.compile(
    r"(.* )?(date|datetime|timestamp)|year|yr|quarter|qtr|month|day|weekday|dow|doy"
    r"|day of (the )?(week|month|year)|jahr|monat|datum|fecha|année|año"
)
_CLOCK_NAME = re.compile(
    r"(t|ts|time|zeit|elapsed|epoch|week|hour|minute|seconds?|sec|period|(time ?)?step|tick|frame"
    r"|sample|trial|obs|observation|position|pos|iteration|index|idx|no|nr)"
    r"( (s|ms|us|ns|sec|seconds|min|h|utc|no|nr|num|number|index))?"
)
_ID_NAME = re.compile(r"(.* )?(id|uuid|guid|identifier)|id .*|(user|subject|row|seq)id")
_PERSONS = "subject|subj|participant|patient|user|customer"
_GROUPS = (
    f"{_PERSONS}|row|record|series|sequence|seq|sentence|session|run|episode|track|group|animal"
    "|zip|postcode"
)
_SOURCES = (
    "unit|device|station|sensor|machine|store|shop|site|pid|sid|uid|engine|vehicle|meter|node|host"
    "|speaker|channel|well|plot|batch|lot|serial|account|client|person|player|employee|student"
    "|member|order|invoice|ticket|receipt|transaction|item|part|product|sku|card|policy|ref"
)
"""Alone, these may also head a measurement: a sensor's reading, or the size of a batch."""
_NUMBERED = "(no|nr|num|number|code|index|key)"
_PERSON_NAME = re.compile(rf"({_PERSONS})( ({_NUMBERED}|name))?")
_GROUP_NAME = re.compile(rf"({_GROUPS})( {_NUMBERED})?|(.* )?({_SOURCES}) (no|nr|num|number)")
_SOURCE_NAME = re.compile(rf"(.* )?({_GROUPS}|{_SOURCES})( ({_NUMBERED}|name))?")
_INDEX_NAME = re.compile(r"unnamed 0( \d+)?|index level \d+|level 0|rownames")
_SECONDS_PER_DAY = 86_400
_PACKED_LAYOUTS = (
    *("yyyymmdd", "mmddyyyy", "ddmmyyyy", "yymmdd", "mmddyy", "ddmmyy"),
    *("yyyymmddHH", "yyyymmddHHMM", "yyyymmddHHMMSS"),
)
_FIELD_RANGES = {"yyyy": (1800, 2100), "yy": (0, 99), "mm": (1, 12), "dd": (1, 31)}
_FIELD_RANGES |= {"HH": (0, 24), "MM": (0, 59), "SS": (0, 60)}


class Classification(NamedTuple):
    """What a column holds. `reason` completes the sentence "the column ..."."""

    kind: Literal["number", "text", "date", "identifier", "empty"]
    reason: str


def classify_column(name: object, values: ArrayLike) -> Classification:
    """Judge a column by its name and its first 10,000 values that are not missing.

    A blank `name` marks a saved index; pass None for a column that simply has no name.
    """
    array = np.asarray(values).ravel()
    words = None if name is None else _words(str(name))
    if array.dtype.kind in "Mm":
        return Classification("date", "holds dates or times")
    if array.dtype.kind == "b":
        return Classification("text", "holds true and false")
    present = _first_present(array)
    if not len(present):
        return Classification("empty", "has no values")
    if array.dtype.kind in "iuf" or all(_is_number(value) for value in present):
        return _classify_numbers(words, present.astype(np.float64))
    if isinstance(present[0], date | time | timedelta):
        return Classification("date", "holds dates or times")
    return _classify_text(words, [str(value).strip() for value in present[:1000]])


def may_name_sources(name: str) -> bool:
    """Say whether a column so named could tell which device, place or person a row is from."""
    return bool(_SOURCE_NAME.fullmatch(_words(name)))


def _words(name: str) -> str:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", re.sub(r"(?<=.)#$", " no", name))
    return " ".join(re.findall(r"[^\W_]+", spaced.lower())) or name.strip()


def _is_number(value: object) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool)


def _first_present(array: NDArray[Any]) -> NDArray[Any]:
    if array.dtype.kind in "iuf":
        return np.asarray(array[np.isfinite(array)][:JUDGED_VALUES])
    present = []
    for value in array:
        is_word = isinstance(value, str) and value.strip()
        if is_word or str(value).strip() not in ("", "None", "nan", "<NA>", "NaT"):
            present.append(value)
            if len(present) == JUDGED_VALUES:
                break
    return np.fromiter(present, object)


def _classify_text(name: str | None, cells: list[str]) -> Classification:
    if 2 * sum(bool(DATE.fullmatch(cell)) for cell in cells) > len(cells):
        return Classification("date", f"holds dates or times such as {cells[0]}")
    if name and _CALENDAR_NAME.fullmatch(name):
        return Classification("date", "is named as part of a date")
    if name and any(names.fullmatch(name) for names in (_ID_NAME, _INDEX_NAME, _PERSON_NAME)):
        return Classification("identifier", "is named as an identifier")
    if name and _GROUP_NAME.fullmatch(name) and all(re.search(r"\d", cell) for cell in cells):
        return Classification("identifier", f"holds codes such as {cells[0]}")
    if len(set(cells)) == len(cells):
        if name == "":
            return Classification("identifier", "is an index without a name")
        if len(cells) >= 5 and all(re.fullmatch(r"[^\W\d]+[- ]?\d+", cell) for cell in cells):
            return Classification("identifier", f"holds serial codes such as {cells[0]}")
    return Classification("text", f"holds text such as {cells[0]!r}")


def _classify_numbers(name: str | None, values: NDArray[np.float64]) -> Classification:
    is_whole = bool(np.all(values == np.round(values)))
    with np.errstate(over="ignore", invalid="ignore"):
        if name is not None and (named := _classify_by_name(name, values, is_whole)):
            return named
        rising = values if values[-1] >= values[0] else values[::-1]
        if reason := (is_whole and _packed_dates(values)) or _calendar_pattern(rising, is_whole):
            return Classification("date", reason)
        if reason := _counter_pattern(rising, is_whole) or _counter_pattern(values, is_whole):
            return Classification("identifier", reason)
    return Classification("number", "holds numbers")


def _classify_by_name(
    name: str, values: NDArray[np.float64], is_whole: bool
) -> Classification | None:
    """A name alone is not enough: "time" may hold reaction times, and "index" share prices."""
    steps = np.diff(values)
    moves = steps[steps != 0]
    # A clock moves one way, except for a jump back where the next sequence starts.
    is_ordered = len(moves) > 0 and max(np.mean(moves > 0), np.mean(moves < 0)) >= 0.9
    is_counting = is_whole and len(moves) > 0 and np.mean(moves == 1) >= 0.6
    is_distinct = is_whole and len(values) >= 20 and len(np.unique(values)) > 0.9 * len(values)
    if _INDEX_NAME.fullmatch(name) or (name == "" and (is_ordered or is_counting or is_distinct)):
        return Classification("identifier", "is an index without a name")
    if _CALENDAR_NAME.fullmatch(name) and (is_whole or is_ordered):
        return Classification("date", "is named as a date or part of one")
    is_serial = is_distinct and name.endswith((" no", " nr"))
    if is_serial or (is_whole and (_ID_NAME.fullmatch(name) or _GROUP_NAME.fullmatch(name))):
        return Classification("identifier", "is named as an identifier")
    may_be_prices = name == "index" and not is_whole
    if _CLOCK_NAME.fullmatch(name) and (is_ordered or is_counting) and not may_be_prices:
        return Classification("identifier", "is named as a time or position and runs in order")
    return None


def _packed_dates(values: NDArray[np.float64]) -> str | None:
    """Find a layout of digits in which every one of these whole numbers is a date."""
    if len(values) < 4 or not 1_01_00 < values.min() < values.max() < 1e14:
        return None
    for layout in _PACKED_LAYOUTS:
        fields, rest = {}, values
        for field in reversed(re.findall(r"y+|..", layout)):
            rest, fields[field] = np.divmod(rest, 10 ** len(field))
        ranges = ((fields[field], *_FIELD_RANGES[field]) for field in fields)
        if rest.any() or not all(low <= v.min() and v.max() <= high for v, low, high in ranges):
            continue
        if "yy" in fields:  # pressures in pascals fit too, but do not run through the calendar
            steps = np.diff(372 * fields["yy"] + 31 * fields["mm"] + fields["dd"])
            moves = steps[steps != 0]
            is_ordered = max(np.mean(moves > 0), np.mean(moves < 0)) >= 0.95 if len(moves) else 0
            if len(moves) < 12 or not is_ordered or not np.ptp(fields["mm"]):
                continue
        return f"holds dates written as {layout.lower()}"
    return None


def _calendar_pattern(values: NDArray[np.float64], is_whole: bool) -> str | None:
    low, high, steps = values.min(), values.max(), np.diff(values)
    if len(values) < 4 or low == high:
        return None
    is_ordered = np.mean(steps >= 0) >= 0.9
    is_monthly = is_whole and is_ordered and np.all((values % 100 >= 1) & (values % 100 <= 12))
    if is_monthly and low >= 1800_01 and high <= 2100_12:
        return "holds months written as yyyymm"
    if low >= 1500 and high <= 2100:
        if is_whole and np.all(steps >= 0) and np.mean(steps[steps > 0] == 1) >= 0.8:
            return "holds years"
        if np.all(np.abs(steps - 1 / 12) < 0.01) or np.all(steps == 0.25):
            return "holds years with fractions"
    is_serial = is_whole and low >= 20_000 and high <= 60_000 and len(values) >= 8
    if is_serial and np.all((steps >= 28) & (steps <= 31)):
        return "holds spreadsheet day numbers, a month apart"
    for per_second in (1, 1e3, 1e6, 1e9):
        if is_ordered and low >= 3e8 * per_second and high <= 4e9 * per_second:
            # Populations and sums of money reach this range too, but in larger, uneven steps.
            seconds = steps / per_second
            if np.median(seconds) <= _SECONDS_PER_DAY or np.all(seconds % 3600 == 0):
                return "holds times counted from 1970"
    return None


def _counter_pattern(values: NDArray[np.float64], is_whole: bool) -> str | None:
    steps = np.diff(values)
    if len(values) >= 5 and is_whole and np.all(steps == 1):
        return "counts the rows"
    if len(values) < 8:
        return None
    if steps[0] > 0 and np.all(np.abs(steps - steps[0]) <= 1e-6 * steps[0]):
        return f"changes by exactly {steps[0]:g} on every row"
    if not is_whole:
        return None
    is_next = steps == 1
    if is_next.mean() >= 0.7 and np.all(steps > 0):
        return "counts the rows, with gaps"
    restarts = values[1:][~is_next]
    if is_next.mean() >= 0.6 and np.all(restarts == values.min()):
        return "counts up and starts again"
    run_lengths = np.diff(np.flatnonzero(is_next))
    if len(run_lengths) >= 4 and np.all(is_next | (steps == 0)) and np.ptp(run_lengths) == 0:
        return "numbers equal blocks of rows"
    return None

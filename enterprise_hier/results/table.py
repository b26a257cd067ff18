"""A posterior's medians and intervals for a paper: LaTeX, CSV or Markdown. Users' text stays text in each."""

import csv
import io
import math
import re
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from ..errors import InputError
from ..plotting.labels import Labels, require_labels, symbol
from ..support.arguments import require_level
from .posterior import Posterior

LATEX_ESCAPES = {
    **{character: f"\\{character}" for character in "&%$#_{}"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    # After a row's \\, these would be read as its arguments.
    "[": "{[}",
    "*": "{*}",
}
# A spreadsheet takes a cell that starts with one of these for a formula.
FORMULA_STARTS = ("=", "+", "-", "@")


class Row(NamedTuple):
    name: str
    low: float
    median: float
    high: float
    mean: float
    sd: float
    #: For a parameter of an optional process, whose other numbers hold given that it is present, and may be NaN.
    presence: float | None


def paper_table(result: Posterior, format: str, names: Sequence[str], level: float, labels: Labels) -> str:
    if not isinstance(format, str) or format not in WRITERS:
        raise InputError(f"format must be one of {', '.join(WRITERS)}, not {format!r}.")
    require_level(level)
    require_labels(labels)
    rows, presence = [], result.presence
    for name in names:
        draws = result.if_present(name)
        mean, sd = (float(draws.mean()), float(draws.std())) if len(draws) else (math.nan, math.nan)
        rows.append(Row(name, *result.interval(name, level), mean, sd, presence.get(result.switches.get(name, ""))))
    return WRITERS[format](rows, level, labels or {})


def rounded(low: float, median: float, high: float) -> tuple[str, str, str, int]:
    """The median and its distances to both ends, to two digits of the nearer; and their power of ten."""
    nearer = min((gap for gap in (high - median, median - low) if gap > 0), default=abs(median) or 1)
    largest = max(abs(low), abs(high))
    exponent = 0 if largest == 0 or 1e-3 <= largest < 1e5 else math.floor(math.log10(largest))
    places = min(max(1 - math.floor(math.log10(nearer)) + exponent, 0), 12)
    value, above, below = (f"{x / 10**exponent:z.{places}f}" for x in (median, high - median, median - low))
    return value, above, below, exponent


def _latex(rows: Sequence[Row], level: float, labels: Mapping[str, str]) -> str:
    heading, *presences = _presence_column(rows, "Presence", " & {}")
    lines = [rf"\begin{{tabular}}{{lr{'r' * bool(heading)}}}", r"\hline"]
    lines += [rf"Parameter & Median and {100 * level:g}\% interval{heading} \\", r"\hline"]
    for row, presence in zip(rows, presences, strict=True):
        text, mathematics = symbol(row.name)
        escaped = "".join(LATEX_ESCAPES.get(character, character) for character in _one_line(text))
        signed = re.sub(r"^([JB]\d{4})-(?=\d)", r"\1$-$", escaped)
        name = labels.get(row.name) or " ".join(filter(None, [signed, mathematics and f"${mathematics}$"]))
        if math.isnan(row.median):
            lines.append(rf"{name} & --{presence} \\")
            continue
        value, above, below, exponent = rounded(row.low, row.median, row.high)
        power = rf" \times 10^{{{exponent}}}" if exponent else ""
        lines.append(rf"{name} & ${value}^{{+{above}}}_{{-{below}}}{power}${presence} \\")
    return "\n".join([*lines, r"\hline", r"\end{tabular}", ""])


def _csv(rows: Sequence[Row], level: float, labels: Mapping[str, str]) -> str:
    text, has_optional = io.StringIO(), any(row.presence is not None for row in rows)
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(["parameter", "median", *_ends(level), "mean", "sd", *["presence"] * has_optional])
    for row in rows:
        name = labels.get(row.name, row.name)
        writer.writerow(
            [csv_text(name), row.median, row.low, row.high, row.mean, row.sd, *[row.presence] * has_optional]
        )
    return text.getvalue()


def csv_text(text: str) -> str:
    """A cell that no spreadsheet takes for a formula. In many countries a new cell starts after a semicolon."""
    return ";".join("'" * part.lstrip(' "').startswith(FORMULA_STARTS) + part for part in _one_line(text).split(";"))


def _markdown(rows: Sequence[Row], level: float, labels: Mapping[str, str]) -> str:
    heading, *presences = _presence_column(rows, "presence", " {} |")
    lines = [f"| parameter | median | {100 * level:g}% interval |{heading}", "|:--|--:|--:|" + "--:|" * bool(heading)]
    for row, presence in zip(rows, presences, strict=True):
        # An underscore inside a word is safe as it is.
        escaped = re.sub(r"[\\`*\[\]<>|&$~!#:@]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", _one_line(row.name))
        name = _one_line(labels[row.name]).replace("|", r"\|") if row.name in labels else escaped
        if math.isnan(row.median):
            lines.append(f"| {name} | | |{presence}")
            continue
        value, above, below, exponent = rounded(row.low, row.median, row.high)
        power = f"e{exponent}" if exponent else ""
        lines.append(f"| {name} | {value}{power} | -{below}{power}, +{above}{power} |{presence}")
    return "\n".join([*lines, ""])


def _presence_column(rows: Sequence[Row], heading: str, cell: str) -> list[str]:
    """The heading and each row's entry, in the format `cell`; all empty if no process is optional."""
    entries = ["" if row.presence is None else f"{row.presence:.2f}" for row in rows]
    return [cell.format(entry) if any(entries) else "" for entry in (heading, *entries)]


def _ends(level: float) -> list[str]:
    return [f"{50 * (1 + sign * level):g}%" for sign in (-1, 1)]


def _one_line(text: str) -> str:
    return "".join(character if character.isprintable() else " " for character in text)


WRITERS: dict[str, Callable[[Sequence[Row], float, Mapping[str, str]], str]] = {
    "latex": _latex,
    "csv": _csv,
    "markdown": _markdown,
}

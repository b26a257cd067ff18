"""The models and their Bayes factors: as rows for people to read, and as CSV."""

import csv
import io
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from ...analyses.selection.choosing import Choices, Factor
from ...results.table import csv_text
from ..config.candidates import PRESENT
from .records import PulsarRecord

Rows = tuple[list[list[str]], list[str]]
Records = Mapping[str, PulsarRecord]


def in_words(choices: Choices) -> str:
    present = [label if way == PRESENT else f"{label} ({way})" for label, way in choices.items() if way is not None]
    return " + ".join(present) or ("no optional signal" if choices else "as configured")


def model_rows(records: Records, threshold: float) -> Rows:
    """A row for each pulsar: what was chosen, each optional signal's ln B, and the test of the fit."""
    signals, rows = _optional_signals(records), []
    for pulsar, record in records.items():
        evidences = record.evidences
        chosen, (rival, margin) = in_words(evidences.choices[record.chosen]), _next_best(record, threshold)
        next_best = f"{rival}, by {_written(margin)}" if margin else ""
        p_value = "" if record.p_value is None else f"{record.p_value:.2g}"
        rows.append(
            [pulsar, chosen, next_best, *(_written(evidences.for_signal(signal)) for signal in signals), p_value]
        )
    return rows, ["pulsar", "chosen", "next best", *(f"ln B, {signal}" for signal in signals), "p of the fit"]


def candidate_rows(record: PulsarRecord, threshold: float) -> Rows:
    """A row for each of a pulsar's candidates, the chosen one first."""
    evidences, rows = record.evidences, []
    for k in (-evidences.scores(threshold)).argsort():
        own = record.candidates[k]
        factor = "chosen" if k == record.chosen else _written(evidences.against(k, record.chosen))
        note = f"fitted on its own: {own.alone}" if own.alone else ""
        rows.append([in_words(own.choices), _written(Factor(own.log_evidence, own.log_evidence_error)), factor, note])
    return rows, ["candidate", "ln Z", "ln B over the chosen", ""]


def models_csv(records: Records, failures: Mapping[str, str], threshold: float) -> str:
    signals, rows = _optional_signals(records), []
    for pulsar, record in records.items():
        own, evidences = record.candidates[record.chosen], record.evidences
        factors = [number for signal in signals for number in evidences.for_signal(signal) or (None, None)]
        rival, margin = _next_best(record, threshold)
        row = [pulsar, in_words(own.choices), own.log_evidence, own.log_evidence_error, *factors]
        rows.append([*row, rival, margin and margin.value, record.p_value, None])
    of_signals = [f"{signal}_{column}" for signal in signals for column in ("log_bayes_factor", "error")]
    headers = ["pulsar", "chosen", "log_evidence", "error", *of_signals, "next_best", "margin", "p_value", "failure"]
    rows += [[pulsar, *[None] * (len(headers) - 2), reason] for pulsar, reason in failures.items()]
    return _csv([headers, *rows])


def candidates_csv(records: Records) -> str:
    headers = ["pulsar", "candidate", "chosen", "log_evidence", "error", "log_bayes_factor", "log_bayes_factor_error"]
    rows: list[list[Any]] = []
    for pulsar, record in records.items():
        for k, own in enumerate(record.candidates):
            row = [pulsar, in_words(own.choices), k == record.chosen, own.log_evidence, own.log_evidence_error]
            rows.append([*row, *record.evidences.against(k, record.chosen)])
    return _csv([headers, *rows])


def _next_best(record: PulsarRecord, threshold: float) -> tuple[str, Factor | None]:
    found = record.evidences.runner_up(threshold)
    return (in_words(record.candidates[found[0]].choices), found[1]) if found else ("", None)


def _optional_signals(records: Records) -> list[str]:
    choices = (own.choices for record in records.values() for own in record.candidates)
    return list(dict.fromkeys(signal for own in choices for signal, way in own.items() if way is None))


def _written(factor: Factor | None) -> str:
    return "" if factor is None else f"{factor.value:z.2f} ± {factor.error:.2f}"


def _csv(rows: Iterable[Sequence[Any]]) -> str:
    text = io.StringIO()
    cells = ([csv_text(cell) if isinstance(cell, str) else cell for cell in row] for row in rows)
    csv.writer(text, lineterminator="\n").writerows(cells)
    return text.getvalue()

"""One self-contained HTML page on all pulsars' noise models."""

import base64
from collections.abc import Mapping, Sequence

from ...execution.versions import versions
from ...results.description import RunFacts
from ..report import template
from .folder import NoiseFolder
from .tables import Records, candidate_rows, in_words, model_rows

# A right model is called a poor fit in one array of this many.
FALSE_ALARMS = 20


def report_page(
    out: NoiseFolder,
    records: Records,
    failures: Mapping[str, str],
    threshold: float,
    notes: Sequence[str],
    run: RunFacts,
) -> str:
    least_p = 1 / (FALSE_ALARMS * max(len(records), 1))
    pulsars = [
        {
            "record": record,
            "model": in_words(record.candidates[record.chosen].choices),
            "candidates": candidate_rows(record, threshold),
            "posterior": ([row[:4] for row in record.posterior], ["parameter", "median", "5%", "95%"]),
            "image": base64.b64encode(out.figure(pulsar) or b"").decode(),
        }
        for pulsar, record in records.items()
    ]
    return template("noise.html").render(
        threshold=threshold,
        models=model_rows(records, threshold),
        poor=[pulsar for pulsar, own in records.items() if own.p_value is not None and own.p_value < least_p],
        least_p=least_p,
        pulsars=pulsars,
        failures=failures,
        notes=notes,
        run=run,
        versions=versions(),
    )

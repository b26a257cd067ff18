"""One self-contained HTML page about a result, for people who did not run it."""

import base64
import io
from collections import Counter
from collections.abc import Iterator
from typing import Any

from jinja2 import Environment, PackageLoader
from matplotlib.figure import Figure

from ..analyses.figures import plot_populations, plot_shrinkage
from ..analyses.sensitivity import sensitivity
from ..results import summary
from ..results.diagnostics import method_lines
from ..results.result import Result
from ..support.files import PathLike, replacing

CORNER_SIZE = 10


def write_report(result: Result, path: PathLike) -> None:
    description, facts, tables = result.records
    owners, data = description.owners, description.data
    found = sensitivity(result) if description.hyper_names and tables.prior_quantiles else None
    converged, verdict = summary.verdict(result)
    page = (
        Environment(loader=PackageLoader("enterprise_hier.app"), autoescape=True, trim_blocks=True, lstrip_blocks=True)
        .get_template("report.html")
        .render(
            result=result,
            converged=converged,
            verdict=verdict,
            evidence=summary.evidence_lines(result),
            background=summary.background_lines(result),
            method=method_lines(facts),
            priors=summary.prior_lines(description),
            decorrelation=description.prior.decorrelation,
            signals=Counter(signal for entry in data.values() for signal in entry.signals),
            toas=sum(entry.toas for entry in data.values()),
            shared=summary.parameter_rows(result, result.shared_names),
            own=summary.parameter_rows(result, [name for name in result.samples if owners.get(name)]),
            pulsars=(
                list(_pulsar_rows(result)),
                ["pulsar", "TOAs", "signals", "likelihood", "share of pool variance", "residuals' hash"],
            ),
            population_plots=[(caption, _embedded(figure)) for caption, figure in _population_plots(result)],
            corners=[_embedded(result.plot_corner(names)) for names in _corner_groups(result)],
            sensitivity=found and _head(found.rows(), found.shared),
            sensitivity_plot=found and _embedded(found.plot()),
            run=description.run,
            fixed_prior_failure=facts.fixed_prior_failure,
        )
    )
    with replacing(path) as partial:
        partial.write_text(page, encoding="utf-8", errors="replace")


def _embedded(figure: Figure) -> str:
    image = io.BytesIO()
    figure.savefig(image, format="png", dpi=100)
    return "data:image/png;base64," + base64.b64encode(image.getvalue()).decode()


def _head(table: tuple[list[list[str]], list[str]], count: int) -> tuple[list[list[str]], list[str]]:
    return table[0][:count], table[1]


def _population_plots(result: Result) -> Iterator[tuple[str, Figure]]:
    if result.records.tables.bands:
        yield "Each inferred population, over the pulsars' medians and 90% intervals.", plot_populations(result)
        if result.records.tables.fixed_prior:
            yield "Shrinkage: each pulsar under its fixed prior and under the population.", plot_shrinkage(result)


def _corner_groups(result: Result) -> list[list[str]]:
    """The shared parameters, and a lone pulsar's own, a readable number at a time."""
    shared = [name for name in result.shared_names if not name.endswith("_tilde")]
    lone = len(result.records.description.data) == 1 or not shared
    own = [name for name in result.samples if name not in result.shared_names] if lone else []
    groups = [names[i : i + CORNER_SIZE] for names in (shared, own) for i in range(0, len(names), CORNER_SIZE)]
    return groups[:4]


def _pulsar_rows(result: Result) -> Iterator[list[Any]]:
    facts = result.records.diagnostics
    paths, variances = facts.likelihood or {}, facts.pulsar_variance or {}
    total = sum(variances.values())
    for name, entry in result.records.description.data.items():
        share = f"{variances[name] / total:.0%}" if total else ""
        yield [
            name,
            entry.toas,
            ", ".join(entry.signals),
            paths.get(name, {}).get("path", ""),
            share,
            entry.residuals[:10],
        ]

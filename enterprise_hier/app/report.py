"""One self-contained HTML page about a result, for people who did not run it."""

import base64
import io
import itertools
import re
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

from jinja2 import Environment, PackageLoader, Template

from ..analyses.sensitivity import sensitivity
from ..plotting.style import finished
from ..results import summary
from ..results.diagnostics import method_lines
from ..results.result import Result
from ..support.files import PathLike, replacing
from . import answers, report_figures
from .attempts import Attempts
from .findings import FIXED_DRAWS, Findings, stored_matrices
from .report_figures import Drawing

# Pixels for each inch of a figure: in its image, and on the page, where 9 pt text then matches the prose.
IMAGE_DPI, PAGE_DPI = 170, 136


class Image(NamedTuple):
    title: str
    caption: str
    source: str
    width: int


def write_report(result: Result, path: PathLike, figures: Path | None = None) -> None:
    """A part that cannot be made is left out, and the page says so. Each figure also goes to `figures`, as a PDF."""
    description, facts, tables = result.records
    attempt, has_common = Attempts(), answers.shares_a_signal(result)
    stored = attempt("The run's statistics", lambda: Findings.of(result))
    findings = stored or Findings()
    fixed_draws = {name: rows[0] for (name,), rows in stored_matrices(result, FIXED_DRAWS).items()}
    has_hyperpriors = description.hyper_names and tables.prior_quantiles
    shifts = attempt("Prior sensitivity", lambda: sensitivity(result)) if has_hyperpriors else None

    questions: dict[str, Callable[[], answers.Answer]] = {
        "Is there a background?": partial(answers.is_there_a_background, result, findings),
        "How sure?": partial(answers.how_sure, result, findings),
        "Which model?": partial(answers.which_model, result),
        "How much of it is the prior?": partial(answers.how_much_is_the_prior, result, findings, fixed_draws, shifts),
    }
    if not has_common:
        del questions["How sure?"]

    numbers = itertools.count(1)

    def images(drawings: Iterable[Drawing]) -> list[Image]:
        made = (attempt(each.title, partial(_image, each, figures, next(numbers))) for each in drawings)
        return [image for image in made if image]

    parts = {
        "answers": {question: answer for question, step in questions.items() if (answer := attempt(question, step))},
        "both_priors": attempt("Both priors", partial(answers.both_priors, result, findings, fixed_draws)),
        "background_images": images(report_figures.background(result, findings, fixed_draws)),
        "prior_images": images(report_figures.noise_prior(result, shifts)),
        "pulsar_images": images(report_figures.pulsars(result)),
        "posterior_images": images(report_figures.posterior(result)),
        "shifts": attempt("Table of prior sensitivity", shifts.rows) if shifts else None,
    }
    own_names = [name for name in result.samples if description.owners.get(name)]
    page = template("report.html").render(
        parts,
        result=result,
        description=description,
        facts=facts,
        has_findings=stored is not None,
        failures=findings.failures | attempt.failures,
        converged=summary.verdict(result)[0],
        least_ess=summary.LEAST_QUOTABLE_ESS,
        method=method_lines(facts),
        priors=summary.prior_lines(description),
        shared=summary.parameter_rows(result, result.shared_names),
        own=summary.parameter_rows(result, own_names),
        pulsars=list(_pulsar_rows(result)),
    )
    with replacing(path) as unfinished:
        unfinished.write_text(page, encoding="utf-8", errors="replace")


def template(name: str) -> Template:
    """A page whose values are all escaped."""
    loader = PackageLoader("enterprise_hier.app")
    return Environment(loader=loader, autoescape=True, trim_blocks=True, lstrip_blocks=True).get_template(name)


def _image(drawing: Drawing, folder: Path | None, number: int) -> Image:
    figure, contents = drawing.draw(), io.BytesIO()
    if folder:
        # A title may hold users' text, of which only plain words go into a file's name.
        words = re.findall("[a-z0-9]+", drawing.title.lower())
        finished(figure, folder / f"{number:02d}-{'-'.join(words)[:60]}.pdf")
    figure.savefig(contents, format="png", dpi=IMAGE_DPI)
    source = "data:image/png;base64," + base64.b64encode(contents.getvalue()).decode()
    return Image(drawing.title, drawing.caption, source, round(PAGE_DPI * figure.get_figwidth()))


def _pulsar_rows(result: Result) -> Iterator[list[str]]:
    description, facts, _ = result.records
    paths, variances = facts.likelihood or {}, facts.pulsar_variance or {}
    total = sum(variances.values())
    for name, own in description.data.items():
        share = f"{variances.get(name, 0) / total:.0%}" if total else ""
        path = paths.get(name, {}).get("path", "")
        yield [name, f"{own.toas:,}", ", ".join(own.signals), path, share, own.residuals[:10]]

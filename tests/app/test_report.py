"""The HTML report."""

import dataclasses
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pytest
from enterprise.signals import utils

import enterprise_hier as eh
from benchmarks.models import assemble, common, signals, span
from enterprise_hier.app import answers, cli, gathering, report, report_figures
from enterprise_hier.app.findings import RESIDUALS, Findings, stored_matrices
from enterprise_hier.results.tables import LEVELS

from .. import cases
from ..analyses.detection import arrays
from ..plotting.test_figures import free_spectra
from .configs import config, model_of


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.links, self.images, self.text = set(), [], [], ""
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links += [value for key, value in attributes if key in ("src", "href")]
        self.images += [value for key, value in attributes if key == "alt"]

    def handle_data(self, data):
        self.text += data


def questions(page):
    return [page.text.index(question) for question in ("Is there a background?", "Which model?", "How much of it")]


def test_a_runs_page_answers_first_holds_every_part_and_keeps_names_as_text(folder):
    name = "<script>alert(1)</script>$x^$"
    cases.renamed(cases.pulsar(5), name).save_feather(str(folder / "data" / "odd.feather"))
    path = Path(config(folder, extra="ess = 100 # <i>")).rename(folder / "<b>&amp;.toml")
    assert cli.main(["run", str(path), "--out", str(folder / "out"), "--quiet"]) == 0
    page = Page((folder / "out" / "report.html").read_text())
    assert not page.tags & {"script", "b", "i"}
    assert name in page.text
    assert "<b>&amp;.toml" in page.text
    assert all(link.startswith("data:image/png") for link in page.links)

    assert "could not be made" not in page.text
    assert page.images == [
        *("Common process", "Correlations", "Phase shifts", "Sky scrambles", "Dropout factors"),
        *("Populations", "Shrinkage", "Prior sensitivity", "Spectra", "Residuals", "Corner plot 1"),
    ]
    places = [*questions(page), page.text.index("Spectra and residuals"), page.text.index("Monte Carlo")]
    assert places == sorted(places)
    assert "gw has Hellings–Downs correlations" in page.text
    result, model = eh.Result.load(folder / "out" / "result.nc"), model_of(path)
    assert str(eh.significance(result, model, draws=gathering.STATISTIC_DRAWS)) in page.text
    (times, residuals, _), psr = stored_matrices(result, RESIDUALS)[name,], cases.pulsar(5)
    first = psr.toas // (30 * 86400) == times[0] // 30
    assert residuals[0] == pytest.approx(np.average(psr.residuals[first], weights=psr.toaerrs[first] ** -2))


def written(result, folder):
    report.write_report(result, folder / "report.html")
    return Page((folder / "report.html").read_text())


def test_a_failure_costs_only_its_own_part_and_the_page_says_so(tmp_path, monkeypatch):
    def fail(*_, **__):
        raise ZeroDivisionError("<b>broken</b>")

    model, result, _, _ = free_spectra()
    result = dataclasses.replace(result, description=model.describe().to_dict())
    monkeypatch.setattr(gathering, "significance", fail)
    monkeypatch.setattr(gathering, "MAX_DROPOUT_PULSARS", 1)
    monkeypatch.setattr(report_figures, "plot_bands", fail)
    page = written(gathering.with_findings(result, model, None, 1), tmp_path)
    assert page.images == ["Free spectrum of gw", "Correlations", "Residuals"]
    assert all(f"{part}: ZeroDivisionError: <b>broken</b>" in page.text for part in ("Phase shifts", "Spectra"))
    assert "Dropout factors: A run leaves them out beyond 1 pulsars" in page.text


def test_a_chain_and_a_poor_result_have_a_page_that_says_what_they_lack(tmp_path):
    draws = np.random.default_rng(0).normal(-14, 0.1, 100)
    page = written(eh.Result({"gw_log10_A": draws, "red_noise_log10_A_mu": draws}, np.nan, np.nan, 50), tmp_path)
    assert "red_noise_log10_A_mu =" not in page.text
    assert page.text.index("Not converged") < min(questions(page))
    assert all(words in page.text for words in ("does not record its model", "cannot weigh", "They need the model"))


@pytest.mark.parametrize(
    ("quiet", "headline", "factor"),
    [(0.1, "no clear sign", "about 1."), (0.005, "moderate evidence", "about 20."), (0, "strong evidence", "over 333")],
)
def test_the_evidence_for_a_process_is_the_prior_odds_of_its_absence_over_the_posterior_odds(quiet, headline, factor):
    draws = np.where(np.arange(10_000) < quiet * 10_000, -17.9, -14.0)
    tables = {"prior_quantiles": {"gw_log10_A": -18 + 7 * LEVELS}}
    answer = answers.is_there_a_background(eh.Result({"gw_log10_A": draws}, 0, 0, 10_000, tables=tables), Findings())
    assert headline in answer.headline
    assert f"(gw_log10_A < -17.3): {factor}" in answer.details[1]


def test_an_amplitude_named_as_in_enterprises_tutorials_is_weighed_too():
    tables = {"prior_quantiles": {"log10_A_gw": -18 + 7 * LEVELS}}
    result = eh.Result({"log10_A_gw": np.linspace(-14.2, -14, 100)}, 0, 0, 10_000, tables=tables)
    headline = answers.is_there_a_background(result, Findings()).headline
    assert "evidence that the pulsars share a process (gw)" in headline


@pytest.mark.parametrize(("kind", "words"), [("monopole", "a monopole, as from"), ("hd", "evidence for the Hellings")])
def test_a_clock_error_is_not_announced_as_gravitational_waves(kind, words):
    # As in real arrays, the pulsars crowd on one side of the sky.
    everywhere = [eh.synthetic_pulsar(seed, years=10, cadence=60) for seed in range(36)]
    psrs = sorted(everywhere, key=lambda psr: psr.pos[0])[:12]
    loud = common(kind, span(psrs), 20, utils.powerlaw(log10_A=-12.0, gamma=2.0))
    truth = eh.Model(assemble(psrs, [signals(span(psrs), red=2 * (p == 0), dm=0) + loud for p in range(12)]))
    point = arrays.random_point(truth, 0)
    model = eh.simulate(truth, truth=point, seed=2).model
    result = dataclasses.replace(arrays.as_result([point]), description=model.describe().to_dict())
    phase = gathering._null(result, model, "phase", 1)
    assert phase.p_value < answers.EVIDENCE
    headline = answers.is_there_a_background(result, Findings(gathering._statistic(result, model, 1), phase)).headline
    assert words in headline
    assert "does not look for one" not in headline

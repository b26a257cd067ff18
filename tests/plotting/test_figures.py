import dataclasses

import matplotlib
import numpy as np
import pytest
from enterprise.signals import gp_priors, gp_signals, utils
from enterprise.signals.parameter import Uniform
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.cbook import is_math_text
from matplotlib.path import Path
from scipy import stats

import enterprise_hier as eh
from benchmarks.models import assemble, common, signals, span
from enterprise_hier.analyses.figures import WITHIN, fixed_prior_tables
from enterprise_hier.plotting import labels
from enterprise_hier.plotting.densities import draw_contours, smooth_density
from enterprise_hier.plotting.style import panels

from .. import cases
from ..analyses.detection import arrays

RNG = np.random.default_rng


def result_of(**samples):
    return eh.Result(samples, 0.0, 0.0, len(next(iter(samples.values()))))


def background():
    gamma, noise = RNG(0).standard_normal((2, 2000))
    return result_of(gw_gamma=3 + 0.3 * gamma, gw_log10_A=-14 - 0.1 * gamma + 0.05 * noise)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("gw_log10_A", r"$\log_{10} A_\mathrm{GW}$"),
        ("J1909-3744_dm_gp_gamma", r"J1909−3744 $\gamma_\mathrm{DM}$"),
        ("red_noise_log10_A_sigma_tilde", r"$\widetilde{\sigma}(\log_{10} A_\mathrm{RN})$"),
        ("gw_log10_rho_3", r"$\log_{10} \rho_\mathrm{GW,3}$"),
        ("B1855+09_L-wide_PUPPI_efac", r"B1855+09 L-wide_PUPPI $\mathrm{EFAC}$"),
        ("log10_A_gw", r"$\log_{10} A_\mathrm{GW}$"),
        ("$x$_mu", r"\$x\$_mu"),
    ],
)
def test_names_become_symbols(name, expected):
    assert labels.label(name) == expected


@given(st.lists(st.text("abcXYZ-$1", min_size=1, max_size=30), min_size=1, max_size=6), st.integers(5, 30))
def test_a_long_name_breaks_only_between_its_words_and_stays_text(words, width):
    lines = labels.plain("_".join(words), width).split("\n")
    assert "".join(lines).replace(r"\$", "$") == "_".join(words)
    assert all(line.endswith("_") for line in lines[:-1])
    assert not any(map(is_math_text, lines))


def test_a_figure_has_its_width_labels_and_line_whatever_the_users_settings(tmp_path):
    with matplotlib.rc_context({"text.usetex": True, "font.size": 30, "pdf.fonttype": 3}):
        before = dict(matplotlib.rcParams)
        figure = background().plot_corner(labels={"gw_gamma": r"$\Gamma$"}, path=tmp_path / "corner.pdf")
        assert dict(matplotlib.rcParams) == before
    assert figure.get_figwidth() == 3.4
    assert [axes.get_xlabel() for axes in figure.axes] == ["", r"$\Gamma$", r"$\log_{10} A_\mathrm{GW}$"]
    (line,) = figure.axes[1].lines
    assert line.get_xdata()[0] == 13 / 3 < figure.axes[1].get_xlim()[1]
    contents = (tmp_path / "corner.pdf").read_bytes()
    assert b"/Type3" not in contents
    assert b"/Subtype /Image" not in contents
    both = background().plot_corner("gw_gamma", others={"_$1": background()}, title="ours", width="page")
    assert [text.get_text().strip() for text in both.legends[0].texts][:2] == ["ours", r"_\$1"]


def test_bad_figure_arguments_are_refused(tmp_path):
    for options, message in (
        ({"width": "wide"}, "width must be"),
        ({"width": 0}, "width must be"),
        ({"labels": ["a"]}, "labels must be"),
        ({"labels": {"gw_gamma": r"$\nonsense$"}}, "label of gw_gamma"),
        ({"others": [background()]}, "others must be"),
        ({"names": []}, "at least 1"),
        ({"path": tmp_path / "figure.docx"}, "must end in"),
    ):
        with pytest.raises(eh.InputError, match=message):
            background().plot_corner(**options)


def test_a_density_keeps_a_bound_a_plateau_and_a_narrow_peak():
    draws = np.concatenate([RNG(0).uniform(-20, -14.5, 6000), RNG(1).normal(-14, 0.1, 4000)])
    values, density = smooth_density(np.repeat(draws, 3))
    exact = 0.6 * stats.uniform.pdf(values, -20, 5.5) + 0.4 * stats.norm.pdf(values, -14, 0.1)
    assert values[0] > -20
    np.testing.assert_allclose(density[values < -16], exact[0], rtol=0.15)
    assert density.max() == pytest.approx(exact.max(), rel=0.15)


@pytest.mark.parametrize("shape", ["ridge", "plateau"])
def test_contours_hold_their_share_in_one_piece(shape):
    x, noise = RNG(2).standard_normal((2, 800))
    x, y = (x, x + 0.1 * noise) if shape == "ridge" else (stats.norm.cdf(x), noise)
    _, (axes,) = panels(1, "column", 3)
    draw_contours(axes, np.repeat(x, 4), np.repeat(y, 4), "black")
    for filled, share in zip([c for c in axes.collections if c.filled], (0.95, 0.68), strict=True):
        (path,) = filled.get_paths()
        assert (path.codes == Path.MOVETO).sum() == 1
        assert path.contains_points(np.column_stack([x, y])).mean() == pytest.approx(share, abs=0.02)


def test_a_changed_bound_is_not_shown_as_shrinkage(array_result):
    """The fixed prior here reaches two decades further down, and the data say nothing."""
    names = list(cases.small_array().replaced)
    flat = {name: RNG(0).uniform(-18, -12, 20_000) for name in names}
    fixed = dataclasses.replace(result_of(**flat), description={"owners": array_result.description["owners"]})
    stored = array_result.with_tables(fixed_prior_tables(array_result, fixed))
    for figure in (eh.plot_shrinkage(array_result, fixed), eh.plot_shrinkage(stored)):
        (axes,) = figure.axes
        np.testing.assert_allclose(axes.lines[0].get_xdata(), -14, atol=0.05)
        assert axes.patches[0].get_x() + axes.patches[0].get_width() == pytest.approx(-16)
        assert {text.get_text().replace("−", "-") for text in axes.get_yticklabels()} == set(cases.small_array().data)
    released = dataclasses.replace(stored, tables={k: v for k, v in stored.tables.items() if k != WITHIN})
    assert len(eh.plot_shrinkage(released).axes[0].patches) == 1
    for arguments, message in (
        ((array_result,), "needs `fixed`"),
        ((array_result, "shrinkage.png"), "path="),
        ((array_result, background()), "has no J"),
        ((background(), fixed), "with populations"),
    ):
        with pytest.raises(eh.InputError, match=message):
            eh.plot_shrinkage(*arguments)


def free_spectra():
    """A model with a common free spectrum and one of each pulsar's own; and made-up draws about a power law."""
    psrs = arrays.pulsars(2)
    own = gp_signals.FourierBasisGP(gp_priors.free_spectrum(log10_rho=Uniform(-9, -4, size=3)), components=3)
    shared = common("curn", span(psrs), 6, arrays.free_spectrum("gw", 6))
    model = eh.Model(assemble(psrs, signals(span(psrs), red=0, dm=0) + own + shared))
    frequencies = np.arange(1, 7) / span(psrs)
    expected = np.log10(utils.powerlaw(np.repeat(frequencies, 2), -13.5, 4.0)[::2]) / 2
    samples = {name: RNG(i).normal(-8, 0.1, 2000) for i, name in enumerate(model.names)}
    samples |= {f"gw_log10_rho_{i}": RNG(i).normal(centre, 0.1, 2000) for i, centre in enumerate(expected)}
    samples["gw_log10_rho_5"] = RNG(5).uniform(-9, -6, 2000)
    return model, result_of(**samples), np.log10(frequencies), expected


def test_violins_stand_at_their_frequencies_under_the_right_power_law():
    model, result, frequencies, expected = free_spectra()
    sampled = result_of(gw_log10_A=np.full(9, -13.5), gw_gamma=np.full(9, 4.0))
    for power_law, tolerance in ((True, 0.03), ((-13.5, 4), 1e-9), (sampled, 1e-9)):
        (axes,) = eh.plot_free_spectrum(result, model, power_law=power_law).axes
        np.testing.assert_allclose(axes.lines[0].get_data(), [frequencies, expected], atol=tolerance)
    middles = np.array([violin.get_paths()[0].vertices.mean(axis=0) for violin in axes.collections[:5]])
    np.testing.assert_allclose(middles, np.column_stack([frequencies, expected])[:5], atol=0.05)
    (axes,) = eh.plot_free_spectrum(result, model, next(iter(model.data)), power_law=False).axes
    assert (len(axes.collections), len(axes.lines)) == (3, 0)


def test_what_is_no_free_spectrum_is_refused(array_result):
    model, result, _, _ = free_spectra()
    for arguments, options, message in (
        ((array_result, cases.small_array()), {}, "no free spectrum in common"),
        ((result, model, "J0000+0000"), {}, "not a pulsar"),
        ((result, model), {"signal": "clock"}, "signal=, from gw"),
        ((result, model), {"power_law": 3}, "power_law must be"),
        ((result, model), {"power_law": array_result}, "index of gw was fixed"),
    ):
        with pytest.raises(eh.InputError, match=message):
            eh.plot_free_spectrum(*arguments, **options)
    with pytest.raises(eh.InputError, match="empty"):
        eh.plot_spectra(result, model, [])


def test_the_detection_figures_show_their_numbers():
    model = arrays.mixed_model()
    point = arrays.random_point(model, 1)
    statistic = eh.optimal_statistic(point, model)
    (axes,) = statistic.plot(bins=5).axes
    bins, (angles, values) = statistic.pairs.binned(5), axes.containers[0].lines[0].get_data()
    np.testing.assert_allclose(angles.astype(float), np.degrees(bins.angles))
    unit = bins.correlations[0] / values[0]
    assert f"10^{{{round(np.log10(unit))}}}" in axes.get_ylabel()
    assert axes.lines[1].get_ydata()[-1] * unit / statistic.amplitude_squared[0] == pytest.approx(0.25)

    found = eh.significance(point, model, count=500)
    trace, _, observed = found.plot().axes[0].lines
    assert observed.get_xdata()[0] == found.snr
    np.testing.assert_allclose([(found.null >= x).mean() for x in trace.get_xdata()], trace.get_ydata())


def test_a_truth_may_be_missing_and_a_parameter_need_not_move():
    figure = background().plot_corner(truth={"gw_gamma": None, "gw_log10_A": np.nan})
    assert [text.get_text().strip() for text in figure.legends[0].get_texts()] == [r"$\gamma = 13/3$"]
    with pytest.raises(eh.InputError, match="must be one number"):
        background().plot_corner(truth={"gw_gamma": [3, 4]})
    values, density = smooth_density(np.full(100, 2.0))
    assert values[density.argmax()] == pytest.approx(2, abs=0.01)

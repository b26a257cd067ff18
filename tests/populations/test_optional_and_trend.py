"""`OptionalPopulation` and `Trend` as densities, against SciPy."""

from dataclasses import dataclass

import numpy as np
import pytest
from scipy import stats

import enterprise_hier as eh
from enterprise_hier.bridge.reading.distributions import add_population
from enterprise_hier.priors.building import HierarchyBuilder

from .test_own_populations import Sloped

PULSARS, LINE, BOX = ["J1", "J2", "J3"], (-np.inf, np.inf), ((-18, -10), (0, 7))
VALUES = {"J3": 2.0, "J1": -1.0, "J2": 0.0, "J4": np.nan}
MU, SLOPE, SHARE = stats.uniform(-15, 2), stats.uniform(-0.5, 1), stats.uniform(0, 1)
INNER = {
    "normal": eh.NormalPopulation(MU, stats.uniform(0.2, 1), (-18, -10)),
    "unbounded": eh.NormalPopulation(MU, stats.uniform(0.2, 30), LINE),
    "uniform": eh.UniformPopulation(stats.uniform(-18, 4), stats.uniform(-15, 4)),
    "overlapping": eh.UniformPopulation(-40.7, -39),
    "mixture": eh.MixturePopulation([eh.NormalPopulation(MU, 0.5, (-18, -10)), eh.UniformPopulation(-20, -19)], SHARE),
    "own": Sloped(MU, SLOPE, np.array([-1.0, 0.0, 2.0])),
}


def prior_of(population, pulsars=PULSARS):
    builder, stems = HierarchyBuilder(), ("a", "b")[: population.dim]
    members = [tuple(f"{pulsar}_{i}_{stem}" for stem in stems) for i, pulsar in enumerate(pulsars)]
    owners = {name: pulsar for pulsar, member in zip(pulsars, members, strict=True) for name in member}
    add_population(builder, population, stems, members, owners)
    return builder.build(list(owners))


def assert_tables_agree(prior, x):
    """Each member's `log_table`, for some of the draws `x` under all of their hyperparameters."""
    for factor in (factor for factor in prior.factors if factor.label):
        for member in factor.members:
            one, hyper = factor.restricted(member), factor.hyper_values(x, prior.place)
            values = x[:40, one.columns(prior.names)[0]]
            with np.errstate(all="ignore"):
                table, exact = one.population.log_table(values, **hyper), one.population.log_prob(values, **hyper)
            table = table[0] @ table[1].T if isinstance(table, tuple) else table
            np.testing.assert_allclose(np.maximum(table, -1e6), np.maximum(exact, -1e6), atol=1e-7)


@pytest.mark.parametrize("kind", INNER)
def test_an_optional_population_is_the_mixture_with_the_absent_range(kind):
    prior, inner = prior_of(eh.OptionalPopulation(INNER[kind], SHARE)), prior_of(INNER[kind])
    u = np.random.default_rng(0).random((300, len(prior.names)))
    x = prior.from_unit(u)
    np.testing.assert_allclose(prior.to_unit(x)[:, -3:], u[:, -3:], atol=1e-8)
    share, without = x[:, prior.place["a_share"], None], np.delete(x, prior.place["a_share"], axis=1)
    expected = share * inner.to_unit(without)[:, -3:] + (1 - share) * stats.uniform(-41, 1).cdf(x[:, -3:])
    np.testing.assert_allclose(u[:, -3:], expected, atol=1e-8)

    step = 1e-7 * (np.arange(len(prior.names)) >= len(prior.names) - 3)
    slopes = (prior.to_unit(x + step) - prior.to_unit(x - step))[:, -3:] / 2e-7
    hyperprior = prior.restricted(prior.hyper_names).log_prob(x[:, :-3])
    np.testing.assert_allclose(prior.log_prob(x), hyperprior + np.log(slopes).sum(axis=1), atol=1e-3)
    assert_tables_agree(prior, x)


def test_an_absent_pair_says_nothing_of_its_population():
    pair = eh.BivariateNormalPopulation((MU, stats.uniform(2, 2)), (0.5, stats.uniform(0.5, 1)), SLOPE, BOX)
    prior = prior_of(eh.OptionalPopulation(pair, 0.25), PULSARS[:1])
    x = prior.sample(2000, 1)
    absent, hyperprior = x[:, -2] < -40, prior.restricted(prior.hyper_names).log_prob(x[:, :-2])
    assert absent.mean() == pytest.approx(0.75, abs=0.04)
    assert stats.kstest(x[absent, -1], stats.uniform(0, 7).cdf).pvalue > 1e-3
    np.testing.assert_allclose((prior.log_prob(x) - hyperprior)[absent], np.log(0.75 / 7))
    np.testing.assert_allclose(prior.log_prob(x[~absent]), prior_of(pair, PULSARS[:1]).log_prob(x[~absent]) - np.log(4))
    assert_tables_agree(prior, x[:100])


def test_a_table_knows_that_nothing_lies_in_the_gap():
    bare = eh.OptionalPopulation(INNER["normal"], SHARE).without_hyperpriors()
    left, right = bare.log_table(np.array([-14.0, -19.0, -40.5]), 0.5, mu=np.array([[-14.0]]), sigma=np.array([[9.0]]))
    assert ((left @ right.T) > -10).tolist() == [[True, False, True]]


@pytest.mark.parametrize("scale", [1.0, 1e-20, 1e20])
def test_each_pulsar_gets_its_own_mean_by_name(scale):
    values = {name: value * scale for name, value in VALUES.items()}
    trend = eh.Trend(MU, stats.norm(0, 1 / scale), values)
    prior = prior_of(eh.NormalPopulation(trend, 0.5, LINE), ["J1", "J1", "J2", "J3"])
    assert prior.hyper_names == ("a_mu", "a_mu_slope")
    u = np.random.default_rng(0).random((50, 6))
    x = prior.from_unit(u)
    each = stats.norm(x[:, :1] + x[:, 1:2] * scale * np.array([-1, -1, 0, 2]), 0.5)
    np.testing.assert_allclose(x[:, 2:], each.ppf(u[:, 2:]))
    hyperprior = MU.logpdf(x[:, 0]) + stats.norm(0, 1 / scale).logpdf(x[:, 1])
    np.testing.assert_allclose(prior.log_prob(x), hyperprior + each.logpdf(x[:, 2:]).sum(axis=1))
    for kept in ([0, 1, 2, 3], [0, 1, 3, 5]):
        part = prior.restricted([prior.names[i] for i in kept])
        np.testing.assert_allclose(part.from_unit(u[:, kept]), x[:, kept])
    assert_tables_agree(prior, x)


def test_several_properties_and_several_trends():
    pairs = {"J1": (-1, 0.5), "J2": np.array([0, 1]), "J3": [2, -1]}
    normal = eh.NormalPopulation(eh.Trend(MU, (SLOPE, 0.3), pairs), eh.Trend(1.0, stats.uniform(0, 0.4), VALUES), LINE)
    prior = prior_of(eh.OptionalPopulation(normal, eh.Trend(0.5, stats.uniform(-0.2, 0.4), VALUES)))
    assert prior.hyper_names == ("a_mu", "a_mu_slope_0", "a_sigma_slope", "a_share_slope")
    x, first, second = prior.sample(50, 0), np.array([-1, 0, 2]), np.array([0.5, 1, -1])
    mu, slope, widening, gain = x[:, :4].T[..., None]
    present, share = stats.norm(mu + slope * first + 0.3 * second, 1 + widening * first), 0.5 + gain * first
    density = share * present.pdf(x[:, 4:]) + (1 - share) * stats.uniform(-41, 1).pdf(x[:, 4:])
    np.testing.assert_allclose(prior.log_prob(x), np.log(density).sum(axis=1) - np.log(2 * 0.4 * 0.4))
    assert (prior.all_present.sample(50, 0)[:, 4:] > -40).all()
    assert_tables_agree(prior, x)


def test_a_trend_in_other_populations():
    trend, shifts = eh.Trend(MU, SLOPE, VALUES), np.array([-1.0, 0.0, 2.0])
    x = prior_of(eh.BivariateNormalPopulation((trend, 3.0), (1e-3, 1.0), 0.5, BOX)).sample(20, 0)
    np.testing.assert_allclose(x[:, 2::2], x[:, :1] + x[:, 1:2] * shifts, atol=5e-3)
    x = prior_of(eh.MixturePopulation([eh.NormalPopulation(trend, 1e-3, LINE), INNER["overlapping"]], 1.0)).sample(
        20, 0
    )
    np.testing.assert_allclose(x[:, 2:], x[:, :1] + x[:, 1:2] * shifts, atol=5e-3)
    prior = prior_of(Sloped(trend, 1.0, np.array([0.0, 3.0, 0.0])))
    x = prior.from_unit(np.array([[0.5, 0.9, 0.5, 0.5, 0.5]]))
    np.testing.assert_allclose(x[0, 2:], -14 + 0.4 * shifts + [0, 3, 0])


def test_other_values_make_another_prior():
    described = [
        prior_of(eh.NormalPopulation(eh.Trend(MU, SLOPE, VALUES | change), 0.5, LINE)).describe()
        for change in ({}, {"J4": 1.0}, {"J2": 1e-6})
    ]
    assert described[0] == described[1] != described[2]


@dataclass(frozen=True)
class FirstColumnOnly(eh.Population):
    mu: object

    hyperparameters = ("mu",)

    def log_prob(self, x, mu):
        return stats.norm.logpdf(x, mu[..., :1])

    def cdf(self, x, mu):
        return stats.norm.cdf(x, mu[..., :1])

    def icdf(self, u, mu):
        return stats.norm.ppf(u, mu[..., :1])


def following(values, slope=SLOPE):
    return eh.NormalPopulation(eh.Trend(MU, slope, values), 0.5, (-18, -10))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: following({"J1": 1, "J2": 2, "J33": 3}), "no value for J3 .*J33"),
        (lambda: following(VALUES | {"J2": np.nan, "J3": None}), "not finite for J2, J3"),
        (lambda: following(VALUES | {"J2": "1.0"}), "must be numbers"),
        (lambda: following([1, 2, 3]), "map each pulsar's name"),
        (lambda: following(VALUES, (SLOPE, SLOPE)), r"as many values as slopes \(2\)"),
        (lambda: following({name: 1e-20 * value for name, value in VALUES.items()}), "values reach 2e-20"),
        (lambda: following({name: 1e9 * value for name, value in VALUES.items()}), "values reach 2e.09"),
        (lambda: eh.NormalPopulation(MU, eh.Trend(0.9, SLOPE, VALUES), LINE), "reaches -0.1.*With a Trend"),
        (lambda: eh.UniformPopulation(eh.Trend(MU, SLOPE, VALUES), -12.5), "could cross"),
        (lambda: FirstColumnOnly(eh.Trend(MU, SLOPE, VALUES)), "each member's entry on its own"),
        (lambda: eh.PopulationParameter(following(VALUES), "a"), "goes under a pattern"),
        (lambda: eh.OptionalPopulation(INNER["normal"], stats.norm(0.5, 0.1)), "between 0 and 1"),
        (lambda: eh.OptionalPopulation(INNER["normal"], eh.Trend(SHARE, SLOPE, VALUES)), "between 0 and 1"),
        (lambda: eh.OptionalPopulation(MU, SHARE), "needs a population"),
        (lambda: eh.OptionalPopulation(eh.OptionalPopulation(INNER["normal"], 0.5), 0.5), "optional already"),
        (lambda: eh.MixturePopulation([eh.OptionalPopulation(INNER["normal"], 0.5)] * 2, 0.5), "cannot be optional"),
    ],
)
def test_refusals(make, message):
    with pytest.raises(eh.InputError, match=message):
        prior_of(make())

"""Users' classes: subclasses, the checks on them, and what tells them apart."""

import pickle
from dataclasses import dataclass, field

import cloudpickle
import numpy as np
import pytest
from scipy import special, stats

import enterprise_hier as eh
from enterprise_hier.bridge.reading.distributions import add_population
from enterprise_hier.populations.fixed import SciPy
from enterprise_hier.populations.identity import identity
from enterprise_hier.populations.tabulated import Tabulated
from enterprise_hier.priors.building import HierarchyBuilder

LINE = (-np.inf, np.inf)
MU, SIGMA = stats.uniform(-16, 4), stats.uniform(0.1, 2)


def prior_of(*populations, count=2):
    builder, names = HierarchyBuilder(), []
    for k, population in enumerate(populations):
        members = [tuple(f"p{k}{i}_{axis}" for axis in range(population.dim)) for i in range(count)]
        add_population(builder, population, ("a", "b")[: population.dim], members)
        names += [name for member in members for name in member]
    return builder.build(names)


def located(shape, factor=1.0, methods=("log_prob", "cdf", "icdf"), parent=eh.NormalPopulation):
    """A subclass, always of one name, whose `methods` are those of a SciPy shape, with its density times `factor`."""
    defined = {
        "log_prob": lambda self, x, mu, sigma: shape.logpdf((x - mu) / sigma) + np.log(factor / sigma),
        "cdf": lambda self, x, mu, sigma: shape.cdf((x - mu) / sigma),
        "icdf": lambda self, u, mu, sigma: mu + sigma * shape.ppf(u),
    }
    return type("Mine", (parent,), {name: defined[name] for name in methods})


@dataclass(frozen=True)
class Bare(eh.Population):
    mu: object
    sigma: object

    hyperparameters = ("mu", "sigma")


@dataclass(frozen=True)
class Ramp(eh.UniformPopulation):
    """Reaches past its parent's upper edge."""

    def log_prob(self, x, lower, upper):
        return stats.triang.logpdf(x, 0, lower, 2 * (upper - lower))

    def cdf(self, x, lower, upper):
        return stats.triang.cdf(x, 0, lower, 2 * (upper - lower))


@dataclass(frozen=True)
class Pair(eh.Population):
    """A curved pair, in one lump or in two that overlap."""

    mu: object
    factor: float = 1.0
    lumps: int = 1
    drawn_width: float = 1.0

    hyperparameters = ("mu",)
    dim = 2

    def log_prob(self, x, mu):
        first = x[..., 0] - mu
        marginal = np.mean([stats.norm.pdf(first, 1.5 * k) for k in range(self.lumps)], axis=0)
        return np.log(self.factor * marginal) + stats.t.logpdf(x[..., 1] - first**2, 2)

    def icdf(self, u, mu):
        lump, level = np.divmod(u[..., 0] * self.lumps, 1)
        first = 1.5 * lump + special.ndtri(level)
        return np.stack([mu + first, first**2 + self.drawn_width * stats.t.ppf(u[..., 1], 2)], axis=-1)


def test_a_subclass_inherits_nothing_that_rests_on_its_parents_density():
    gumbel = located(stats.gumbel_r(), methods=("log_prob", "cdf"))(MU, SIGMA, LINE)
    x, u = np.linspace(-16, -10, 7), np.array([0.1, 0.6])
    np.testing.assert_allclose(
        gumbel.log_table(x, mu=np.array([[-14.0]]), sigma=0.5)[0], stats.gumbel_r.logpdf(x, -14, 0.5)
    )
    np.testing.assert_allclose(gumbel.icdf(u, mu=-14.0, sigma=0.5), stats.gumbel_r.ppf(u, -14, 0.5))
    assert not gumbel.fills_support
    assert pickle.loads(cloudpickle.dumps(gumbel)).icdf(u, mu=-14.0, sigma=0.5) == pytest.approx(
        stats.gumbel_r.ppf(u, -14, 0.5)
    )

    prior = prior_of(eh.MixturePopulation([Ramp(0.0, 1.0), eh.UniformPopulation(0.0, 1.0)], 0.5))
    draws = prior.sample(1000, seed=0)[:, 0]
    assert stats.kstest(draws, lambda t: (stats.triang.cdf(t, 0, 0, 2) + stats.uniform.cdf(t)) / 2).pvalue > 0.01
    assert prior.bounds[0, 1] > draws.max() > 1.5


def test_a_subclass_of_a_mixture_stays_itself():
    class Reversed(eh.MixturePopulation):
        def log_prob(self, x, weight, **hyper):
            return super().log_prob(x, weight=1 - weight, **hyper)

        def cdf(self, x, weight, **hyper):
            return super().cdf(x, weight=1 - weight, **hyper)

    prior = prior_of(Reversed([eh.UniformPopulation(0.0, 1.0), eh.UniformPopulation(2.0, 3.0)], 0.9), count=1)
    assert np.exp(prior.log_prob(np.array([[0.5], [2.5]]))) == pytest.approx([0.1, 0.9])
    assert prior.from_unit(np.array([[0.55]])).item() == pytest.approx(2.5)


STEPS = stats.rv_histogram(([3, 0, 1, 9, 0, 0, 2], np.arange(8.0)), density=True)
RIGHT_SHAPES = [
    stats.cauchy(),
    stats.t(0.3),
    stats.levy(),
    stats.gamma(0.2),
    stats.beta(0.5, 0.5),
    stats.expon(),
    STEPS,
]


@pytest.mark.parametrize("shape", RIGHT_SHAPES)
@pytest.mark.parametrize("sigma", [SIGMA, stats.loguniform(1e-9, 1e3)])
def test_heavy_tails_steps_poles_and_narrow_widths_raise_no_alarm(shape, sigma):
    for methods in (("log_prob", "cdf"), ("log_prob", "cdf", "icdf")):
        prior = prior_of(located(shape, methods=methods, parent=Bare)(MU, sigma))
        assert len(prior.factors) == 3


def test_a_cdf_that_interpolates_a_table_raises_no_alarm():
    grid = np.linspace(-7, 7, 400)

    class Tabled(located(stats.norm(), methods=["log_prob"], parent=Bare)):
        def cdf(self, x, mu, sigma):
            return np.interp((x - mu) / sigma, grid, special.ndtr(grid), left=0, right=1)

    assert prior_of(Tabled(MU, SIGMA)).hyper_names == ("a_mu", "a_sigma")


@pytest.mark.parametrize("lumps", [1, 2])
def test_a_right_pair_raises_no_alarm(lumps):
    assert prior_of(Pair(MU, lumps=lumps)).hyper_names == ("a_b_mu",)


class Leaky(eh.NormalPopulation):
    def log_prob(self, x, mu, sigma):
        return -0.5 * ((x - mu) / sigma) ** 2 - self.log_norm(mu, sigma)


class CutWithoutRenormalising(eh.NormalPopulation):
    def log_prob(self, x, mu, sigma):
        return np.where((x >= self.bounds[0]) & (x <= self.bounds[1]), stats.norm.logpdf(x, mu, sigma), -np.inf)


class WrongTable(eh.NormalPopulation):
    def log_table(self, x, mu, sigma):
        return self.log_prob(x, mu, 2 * sigma)


class Scalar(Bare):
    def log_prob(self, x, mu, sigma):
        return stats.norm.logpdf(x, mu, sigma).sum()

    def cdf(self, x, mu, sigma):
        return stats.norm.cdf(x, mu, sigma)


class OtherPair(eh.BivariateNormalPopulation):
    def log_prob(self, x, rho, **hyper):
        return super().log_prob(x, rho=-rho, **hyper)


LOGISTIC = stats.logistic()
WRONG = {
    r"Mine .* mu = -14, sigma = 1.1, its `log_prob` integrates to 1.01 ": located(LOGISTIC, 1.01)(MU, SIGMA, LINE),
    "define the `cdf`": located(LOGISTIC, methods=["log_prob"])(MU, SIGMA, LINE),
    "`icdf` must invert it": located(LOGISTIC, methods=["icdf"])(MU, SIGMA, LINE),
    r"outside its limits \[-18, -10\]": located(LOGISTIC)(MU, SIGMA, (-18, -10)),
    "needs a method `cdf`": located(LOGISTIC, methods=["log_prob"], parent=Bare)(MU, SIGMA),
    "needs a method `log_prob`": Bare(MU, SIGMA),
    "Leaky .* where it is never drawn": Leaky(MU, SIGMA, (-16, -12)),
    # Right at the hyperpriors' medians, and wrong only towards their ends.
    r"CutWithoutRenormalising .* integrates to 0\.": CutWithoutRenormalising(MU, 0.3, (-16.2, -11.8)),
    "`log_table` gives": WrongTable(MU, SIGMA, LINE),
    r"Scalar fails .* returned shape \(\)": Scalar(MU, SIGMA),
    "Mine .* integrates to 0.5 ": eh.MixturePopulation([Ramp(0, 1), located(LOGISTIC, 0.5)(MU, SIGMA, LINE)], 0.99),
    "gives 0.99 times": Pair(MU, factor=0.99),
    "gives 1.02 times": Pair(MU, factor=1.02),
    r"Pair .* integrates to 1\.[234]": Pair(MU, factor=1.3, lumps=2),
    r"Pair .* gives 0\.\d+ times": Pair(MU, drawn_width=0.8),
    "OtherPair .* times the density": OtherPair((MU, 3.0), (SIGMA, 1.0), 0.3, ((-18, -10), (0, 7))),
}


@pytest.mark.parametrize("message", WRONG)
def test_a_wrong_population_is_refused_with_the_numbers(message):
    with pytest.raises(eh.InputError, match=f"In the population of a.*{message}"):
        prior_of(WRONG[message])


@dataclass(frozen=True)
class Hidden(Bare):
    _freedom: float = 3.0
    shape: object = field(default_factory=stats.norm)

    def log_prob(self, x, mu, sigma):
        return self.shape.logpdf(x - mu) + stats.t.logpdf(sigma, self._freedom)


def unprobeable(power):
    class Strict(Bare):
        def log_prob(self, x, mu, sigma):
            if np.any(sigma <= 0):
                raise ValueError
            return -(np.abs(x - mu) ** power)

    return Strict(None, None)


def histogram(heights):
    return SciPy(stats.rv_histogram((heights, np.arange(4.0)), density=True)())


def with_tails(width):
    """Densities that share their median and 90% interval."""

    def log_density(x):
        return np.log((np.abs(x - 5) < 0.9) + (np.abs(np.abs(x - 5) - 2) < width) * 0.01 / width)

    return Tabulated.of(log_density, np.linspace(2, 8, 61))


@pytest.mark.parametrize(
    ("make", "first", "second"),
    [
        (lambda shape: located(shape)(None, None, LINE), stats.t(4), stats.t(4.1)),
        (lambda freedom: Hidden(None, None, freedom), 3.0, 3.0001),
        (lambda scale: Hidden(None, None, shape=stats.norm(0, scale)), 1.0, 1.1),
        (lambda df: eh.MixturePopulation([located(stats.t(df))(None, None, LINE)] * 2, None), 4, 5),
        (unprobeable, 1.0, 2.0),
        (histogram, [1, 2, 1], [2, 1, 2]),
        (with_tails, 0.25, 0.5),
    ],
)
def test_populations_that_read_alike_are_told_apart_and_equal_ones_are_not(make, first, second):
    def identify(setting):
        population = make(setting)
        return identity(population, population.hyperpriors())

    assert make(first).describe() == make(second).describe()
    assert identify(first) == identify(first) != identify(second)


def test_namesakes_with_fixed_hyperparameters_are_not_merged_and_get_labels_of_their_own():
    shapes = stats.logistic(), stats.laplace(), stats.laplace()
    prior = prior_of(*(located(shape)(0.0, 1.0, LINE) for shape in shapes), count=1)
    assert prior.log_prob(np.full(3, 0.3)) == pytest.approx(sum(shape.logpdf(0.3) for shape in shapes))
    assert [(factor.label, len(factor.members)) for factor in prior.factors] == [(("a (1)",), 1), (("a (2)",), 2)]


def test_a_population_is_the_same_under_other_hyperpriors_and_stock_ones_keep_their_text():
    first, second = (prior_of(located(LOGISTIC)(mu, SIGMA, LINE)).factors[-1] for mu in (MU, stats.norm(3)))
    assert first.identity == second.identity
    mixture = eh.MixturePopulation([eh.NormalPopulation(MU, 1.0, (-18, -10)), eh.UniformPopulation(0, 1)], 0.5)
    assert [factor["distribution"] for factor in prior_of(mixture).describe()["factors"]] == [
        "scipy.stats.uniform(-16, 4)",
        "MixturePopulation(components=(NormalPopulation(bounds=(-18, -10)), UniformPopulation()))",
    ]


@dataclass(frozen=True)
class Sloped(eh.Population):
    mu: object
    slope: object
    spin_down: np.ndarray

    hyperparameters = ("mu", "slope")

    def log_prob(self, x, mu, slope):
        return stats.norm.logpdf(x, mu + slope * self.spin_down, 0.5)

    def cdf(self, x, mu, slope):
        return stats.norm.cdf(x, mu + slope * self.spin_down, 0.5)


@pytest.mark.parametrize("in_mixture", [False, True])
def test_a_value_for_each_member_goes_to_that_member(in_mixture):
    values = np.array([-1.0, 0.0, 2.0])
    sloped = Sloped(MU, stats.norm(), values)
    prior = prior_of(eh.MixturePopulation([sloped, eh.UniformPopulation(0, 1)], 1.0) if in_mixture else sloped, count=3)
    u = np.random.default_rng(0).random((5, 5))
    x = prior.from_unit(u)
    means = x[:, :1] + x[:, 1:2] * values
    np.testing.assert_allclose(x[:, 2:], stats.norm.ppf(u[:, 2:], means, 0.5))
    expected = stats.norm.logpdf(x[:, 2:], means, 0.5).sum(axis=1) + MU.logpdf(x[:, 0]) + stats.norm.logpdf(x[:, 1])
    np.testing.assert_allclose(prior.log_prob(x), expected)


def test_values_that_cannot_be_given_to_the_members_are_refused():
    class Centred(Sloped):
        def log_prob(self, x, mu, slope):
            return super().log_prob(x + slope * self.spin_down.mean(), mu, slope)

    with pytest.raises(eh.InputError, match="treats its 3 members differently"):
        prior_of(Centred(MU, 1.0, np.array([0.0, 1.0, 5.0])), count=3)
    with pytest.raises(eh.InputError, match=r"Sloped fails .*\(4,\)"):
        prior_of(Sloped(MU, 1.0, np.arange(4.0)), count=3)

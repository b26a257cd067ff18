"""The background paper's statistics on NANOGrav's 15-year pulsars: python -m benchmarks.detection [RESULT.nc].

The file, if it exists, is a result of `ng15-curn`; otherwise that model is sampled, and saved there.
"""

import sys
import time
from pathlib import Path

import numpy as np
from enterprise_extensions.frequentist.optimal_statistic import OptimalStatistic
from scipy.special import logsumexp

import enterprise_hier as eh

from . import nanograv
from .models import reference

STOCK_DRAWS, SHIFTS = 20, 1_000_000


def nanograv_pta(orf="crn", tm_marg=True):
    """The collaboration's model. The common process is named gw_gw whatever its `orf`, so that results carry over."""
    return nanograv.pta(orf, orf_names="gw", tm_marg=tm_marg)


def stock_statistics(points):
    """enterprise_extensions' output at each point, and the seconds that a call takes once its caches are filled."""
    stock = OptimalStatistic(nanograv.pulsars(), pta=eh.repair(nanograv_pta(tm_marg=False)))
    outputs, seconds = [], []
    for point in points:
        stock.gamma_common, began = point["gw_gw_gamma"], time.perf_counter()
        outputs.append(stock.compute_os(point))
        seconds.append(time.perf_counter() - began)
    return outputs, np.median(seconds)


def largest_gap(model, points, outputs):
    """The largest relative difference in the S/N, Â² and the pairs' errors, or of a pair's correlation in its error."""
    gaps = []
    for point, (_, correlations, errors, square, error) in zip(points, outputs, strict=True):
        ours = eh.optimal_statistic(point, model)
        ratios = np.concatenate(
            [ours.snr * error / square, ours.amplitude_squared / square, ours.pairs.errors / errors]
        )
        gaps += [np.abs(ratios - 1).max(), np.abs((ours.pairs.correlations - correlations) / errors).max()]
    return max(gaps)


def first_points(result, count):
    return [{name: draws[i] for name, draws in result.samples.items()} for i in range(count)]


def quadrature_factors(model):
    """Dropout factors of `ng15-curn` from grids over each pulsar's (gamma, log10_A), and over the common pair."""

    def grid(*axes):
        midpoints = [low + (np.arange(count) + 0.5) * (high - low) / count for low, high, count in axes]
        return np.stack(np.meshgrid(*midpoints), axis=-1).reshape(-1, 2)

    # Red noise below -17.6 is as good as none, so one point stands for those 16 rows of the grid.
    noise = np.vstack([grid((0, 7, 21), (-17.6, -11, 44)), [3, -20]])
    weights = np.append(np.ones(len(noise) - 1), 21 * 16)
    common = np.vstack([grid((1.5, 6, 15), (-15.1, -13.6, 25)), [3, -40]])
    each_common, each_noise = np.indices((len(common), len(noise))).reshape(2, -1)
    gains = []
    for term in model.likelihood.terms:
        log_l = term.common.log_likelihood(term.reduce(noise), each_noise, term.common.at(common), each_common)
        marginal = logsumexp(log_l.reshape(len(common), -1), axis=1, b=weights)
        gains.append(marginal[:-1] - marginal[-1])
    whole = np.sum(gains, axis=0)
    return dict(zip(model.data, np.exp(logsumexp(whole) - logsumexp(whole - gains, axis=1)), strict=True))


def timed(title, job):
    began, cpu = time.perf_counter(), time.process_time()
    output, seconds = job(), time.perf_counter() - began
    print(f"{title}: {seconds:.3g} s ({time.process_time() - cpu:.3g} s of CPU)", flush=True)
    return output, seconds


def main(file="out/ng15-curn.nc"):
    model, published = eh.Model(nanograv_pta()), reference("ng15-published")
    if not Path(file).exists():
        eh.sample(model, seed=1).save(file)
    result = eh.Result.load(file)
    points = first_points(result, STOCK_DRAWS)
    outputs, stock_seconds = stock_statistics(points)
    print(f"Largest difference from enterprise_extensions: {largest_gap(model, points, outputs):.1g}")
    found, seconds = timed("optimal_statistic, 1,000 draws", lambda: eh.optimal_statistic(result, model))
    print(f"{1000 * stock_seconds / seconds:.0f} times its speed ({stock_seconds:.3f} s a draw)")
    print(f"Mean S/N {found.snr.mean():.2f}; published {published['ng15-curn']['mean_optimal_statistic_snr']}")
    print(timed("phase shifts at one point", lambda: eh.significance(points[0], model, count=SHIFTS))[0])

    process = timed("dropout, common process", lambda: eh.dropout(result, model))[0]
    correlated = eh.Model(nanograv_pta("hd"))
    correlations = timed("dropout, correlations, from the same result", lambda: eh.dropout(result, correlated))[0]
    exact = quadrature_factors(model)
    for pulsar, theirs in published["dropout_factors"].items():
        ours = [f"{each.factors[pulsar]:.3g} ± {each.errors[pulsar]:.1g}" for each in (process, correlations)]
        print(f"{pulsar}: process {ours[0]} (quadrature {exact[pulsar]:.3g}, published {theirs['curn']})", end="; ")
        print(f"correlations {ours[1]} (published {theirs['hd']})")


if __name__ == "__main__":
    main(*sys.argv[1:])

"""The error that pools leave in an estimate, from how their sums at the same probes differ between batches."""

from collections.abc import Mapping, Sequence

import numpy as np

from ...importance.estimates import SharedError
from ...support.arrays import Array, Index, log_sum_exp
from .tasks import ProbeSums


def pool_error(
    sums: Mapping[str, Sequence[ProbeSums]], own: Sequence[Index], outer: Index, probes: Array
) -> SharedError:
    """From each pulsar's sums in all batches. `own` and `outer` are columns among all parameters.

    To first order, a pool's relative error e(Λ, c) moves ln Z by the posterior mean of e, and the
    posterior mean of f by the posterior covariance of e and f. Pools are independent, so the
    variances of these shifts add. Below, p is a pulsar, b a batch, j a probe and d a parameter.
    """
    logs = np.array([[batch.log_likelihood for batch in pulsar] for pulsar in sums.values()])
    means = [np.stack([batch.means for batch in pulsar]) for pulsar in sums.values()]
    count = logs.shape[1]
    with np.errstate(invalid="ignore"):
        # 1 + e, shape (p, b, j).
        ratios = np.nan_to_num(count * np.exp(logs - log_sum_exp(logs, axis=1)[:, None]), nan=1.0)

    # The mean of every parameter given each probe, shape (j, d).
    expected = np.empty((len(probes), len(outer) + sum(map(len, own))))
    expected[:, outer] = probes
    for columns, ratio, mean in zip(own, ratios, means, strict=True):
        expected[:, columns] = np.einsum("bj,bjd->jd", ratio, mean) / count
    centre = expected.mean(axis=0)

    of_means = np.zeros(len(centre))
    for columns, ratio, mean in zip(own, ratios, means, strict=True):
        shifts = ratio @ (expected - centre) / len(probes)
        # A pulsar's own parameters also move with its pool at a fixed probe.
        shifts[:, columns] = np.einsum("bj,bjd->bd", ratio, mean - centre[columns]) / len(probes)
        of_means += shifts.var(axis=0, ddof=1) / count
    of_log_evidence = float(ratios.mean(axis=2).var(axis=1, ddof=1).sum() / count)

    by_pulsar = ratios.var(axis=1, ddof=1).mean(axis=1)
    total = float(by_pulsar.sum())
    # Products of different pools' errors, which the first order leaves out, turn a variance v into exp(v) - 1.
    higher = float(np.expm1(min(total, 10)) / total) if total else 1.0
    variances = dict(zip(sums, (by_pulsar / count).tolist(), strict=True))
    return SharedError(higher * of_means, higher * of_log_evidence, total, variances)

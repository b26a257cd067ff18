"""How far θ moves when the prior is multiplied by a weight on Λ̃, or by the same weight on Λ."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from ..errors import InputError, SamplingError
from ..importance.weights import effective_size, shifts
from ..results.result import Result
from ..results.summary import text_table
from ..support.arrays import Array

LEAST_ESS = 100


@dataclass(frozen=True)
class WeightResponse:
    """The shift of each physical parameter's posterior mean, in posterior sd, and the effective draws behind it."""

    on_hyper: dict[str, float]
    on_tilde: dict[str, float]
    ess: float

    def __str__(self) -> str:
        rows = ([name, f"{shift:+.3f}", f"{self.on_tilde[name]:+.3f}"] for name, shift in self.on_hyper.items())
        return text_table(rows, ["shift (sd)", "weight on Λ", "weight on Λ̃"])


def weight_response(result: Result, log_weight: Callable[[Mapping[str, Array]], Array]) -> WeightResponse:
    """Multiply a decorrelated model's prior by a weight, with the map from Λ to Λ̃ held fixed.

    `log_weight` takes a dictionary from each hyperparameter's name to its normal score: 0 at its
    prior's median, and ±1 at the 16% and 84% points. It is called once with Λ and once, under the
    same names, with Λ̃, so that the two weights are equally strong. For example,
    `lambda z: z["red_noise_log10_A_mu"]` moves a normal hyperprior up by one sd.
    """
    hyper = result.records.description.hyper_names
    if not hyper or f"{hyper[0]}_tilde" not in result.records.tables.prior_quantiles:
        raise InputError("weight_response needs the result of a decorrelated model.")
    physical = result.records.description.physical_names
    theta = np.column_stack([result.samples[name] for name in physical])
    found, sizes = [], []
    for suffix in ("", "_tilde"):
        log_weights = np.asarray(
            log_weight({name: ndtri(result.prior_quantile(name + suffix)) for name in hyper}), float
        )
        if log_weights.shape != (len(theta),) or not (log_weights < np.inf).all():
            raise InputError("log_weight must return one number, finite or -inf, for each draw.")
        sizes.append(result.ess * effective_size(log_weights) / len(theta))
        if sizes[-1] < LEAST_ESS:
            raise SamplingError(
                f"The weight leaves {sizes[-1]:.0f} effective draws of the {LEAST_ESS} needed. Weaken it, or raise ess."
            )
        found.append(dict(zip(physical, shifts(theta, log_weights).tolist(), strict=True)))
    return WeightResponse(found[0], found[1], min(sizes))

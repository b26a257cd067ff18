"""What enterprise_extensions' samplers assume of a prior, and what is done where a hierarchy breaks that."""

import functools
import inspect
from collections.abc import Sequence
from typing import Any

import numpy as np

from ...errors import InputError
from ...populations import Distribution
from ...support.arrays import Array
from .jumps import Jump

# These draw one parameter from a range that is written into them, and report a symmetric jump.
# That biases a chain whose prior reaches beyond the range, as a population or a hyperprior may.
FIXED_RANGE_JUMPS = {
    "draw_from_dm1yr_prior",
    "draw_from_dmexpdip_prior",
    "draw_from_dmexpcusp_prior",
    "draw_from_dipole_log_uniform_distribution",
    "draw_from_monopole_log_uniform_distribution",
    "draw_from_altpol_log_uniform_distribution",
    "draw_from_cw_log_uniform_distribution",
}


def is_drawn_uniformly(name: str) -> bool:
    """Whether a stock jump draws this parameter uniformly, yet corrects by its `get_logpdf`."""
    return "gw" in name and "log10_A" in name


def mend_fixed_range_jumps(sampler: Any, densities: Sequence[Distribution]) -> None:
    """Make a sampler's fixed-range jumps draw from `densities`, one for each column, instead."""

    def mended(stock: Jump) -> Jump:
        @functools.wraps(stock)
        def jump(x: Array, iteration: int, beta: float) -> tuple[Array, float]:
            # The stock jump only chooses the parameter.
            proposed, log_ratio = stock(x, iteration, beta)[0], 0.0
            for column in np.flatnonzero(proposed != x).tolist():
                density = densities[column]
                proposed[column] = density.icdf(np.array(sampler.stream.random()))
                log_ratio += float(density.log_prob(x[column]) - density.log_prob(proposed[column]))
            return proposed, log_ratio

        return jump

    for place, jump in enumerate(sampler.propCycle):
        if jump.__name__ in FIXED_RANGE_JUMPS:
            sampler.propCycle[place] = mended(jump)


def refuse_stock_hypermodel(name: str) -> None:
    """Refuse the caller if it is a stock `HyperModel` that would count the prior of `name` twice.

    That class tells its models nothing, and never again asks for a prior in a way that differs from
    a sampler's. So it is recognised on the stack, while its constructor prints the parameters.
    """
    frame = inspect.currentframe()
    for _ in range(4):  # This function, the parameter's __repr__, a comprehension and the constructor.
        if frame is None:
            return
        if frame.f_code.co_name == "__init__" and frame.f_globals["__name__"] == "enterprise_extensions.hypermodel":
            caller, stock = frame.f_locals["self"], frame.f_globals["HyperModel"]
            holders = [key for key, pta in caller.models.items() if any(p.name == name for p in pta.params)]
            if type(caller).get_lnprior is stock.get_lnprior and len(holders) > 1:
                raise InputError(
                    f"enterprise_extensions' HyperModel multiplies its models' priors, so models {holders} would "
                    f"each apply one to {name}. Use enterprise_hier.HyperModel, which takes the same arguments."
                )
        frame = frame.f_back

"""The background paper's statistics on NANOGrav's 15-year pulsars, beside enterprise_extensions."""

import functools
import runpy

from enterprise_extensions.models import model_general

from .models import SHARED, populations


@functools.cache
def nanograv_pulsars():
    return runpy.run_path(str(SHARED / "data/ng15_reduced/pulsars.py"))["reduced_pulsars"]()


def nanograv_pta(orf="crn", count=None, tm_marg=True, **options):
    """The collaboration's model of the first `count` pulsars."""
    psrs = nanograv_pulsars()[:count]
    noise = {name: value for psr in psrs for name, value in psr.noisedict.items()}
    return model_general(
        psrs, orf=orf, common_components=14, red_components=30, tm_marg=tm_marg, tm_svd=True, noisedict=noise, **options
    )


def red_populations():
    return {pattern: population for pattern, population in populations("array").items() if "red_noise" in pattern}

"""Simulate a pulsar's red and DM noise, fit them hierarchically, and compare.

Usage: demo.py [PULSAR.feather]. With a file, the noise is simulated on its TOAs, and its real residuals are fitted too.
"""

import logging
import sys
from pathlib import Path

from enterprise.signals.parameter import Normal, Uniform

import enterprise_hier as eh
from enterprise_hier.app.config.assembly import assemble
from enterprise_hier.app.config.pulsars import Data, read_pulsars
from enterprise_hier.app.config.schema import Signals

OUT = Path("out/demo")
INJECTED = {"red_noise_log10_A": -13.5, "red_noise_gamma": 3.5, "dm_gp_log10_A": -13.3, "dm_gp_gamma": 2.2}


def main(file=None):
    data = Data(pulsars=[file] if file else [])
    psr = read_pulsars(data, Path())[0] if file else eh.synthetic_pulsar(seed=1)
    built = assemble([psr], Signals(red_noise={"components": 30}, dm_gp={"components": 100}), data)
    print(f"The white noise is {built.notes[psr.name]['white noise']}.")

    amplitude = eh.NormalPopulation(mu=Normal(-14, 0.5), sigma=Uniform(0.2, 1.5), bounds=(-18, -10))
    index = eh.NormalPopulation(mu=Normal(3, 0.5), sigma=Uniform(0.3, 2), bounds=(0, 7))
    model = eh.Model(built.pta, {f"*_{name}": index if "gamma" in name else amplitude for name in INJECTED})

    injected = {f"{psr.name}_{name}": value for name, value in INJECTED.items()}
    fit(
        f"Simulated noise on the TOAs of {psr.name}",
        eh.simulate(model, truth=injected, seed=1).model,
        injected,
        "corner.png",
    )
    if file:
        fit(f"The real residuals of {psr.name}", model, None, "corner_real.png")


def fit(title, model, truth, plot):
    result = eh.sample(model, sampler="nested", seed=1)
    print(f"\n{title}\n\n{result.summary(truth)}\n")
    result.plot_corner(truth=truth, path=OUT / plot)
    print(f"Wrote {OUT / plot}")


if __name__ == "__main__":
    logging.getLogger("enterprise").setLevel(logging.ERROR)
    try:
        main(*sys.argv[1:])
    except eh.InputError as error:
        sys.exit(f"error: {error}")

"""CPU time of `reconstruct` with its 100 draws, each at other parameters."""

import time

import numpy as np

import enterprise_hier as eh

from . import models

DRAWS = 100


def near_the_posterior(model, reference):
    """Parameters that the reference does not list are those of a typical pulsar."""
    known, rng = models.reference(reference)["posterior"], np.random.default_rng(0)
    samples = {}
    for name in model.physical_names:
        typical = known.get(name, {"mean": 3.0 if name.endswith("gamma") else -13.5, "sd": 1.0})
        samples[name] = typical["mean"] + 0.05 * typical["sd"] * rng.standard_normal(DRAWS)
    return eh.Result(samples, np.nan, np.nan, DRAWS)


def main():
    for name in ("single", "ppta-J1643-1224", "array-hd"):
        pta = models.ppta_pta(name.removeprefix("ppta-")) if name.startswith("ppta") else models.benchmark_pta(name)
        model = eh.Model(pta)
        result, start = near_the_posterior(model, name), time.process_time()
        eh.reconstruct(result, model, draws=DRAWS)
        print(f"{name}: {time.process_time() - start:.1f} s", flush=True)


if __name__ == "__main__":
    main()

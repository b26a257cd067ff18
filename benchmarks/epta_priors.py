"""The EPTA pulsars' common process under fixed priors and under each population. Illustrative only."""

from enterprise.signals.parameter import Uniform

import enterprise_hier as eh
from enterprise_hier.app.config.pulsars import read_feather
from enterprise_hier.results.summary import background_lines

from . import models


def alternatives():
    normal = models.populations("array")
    amplitude, index = (
        eh.UniformPopulation(Uniform(-18, -10), Uniform(-18, -10)),
        eh.UniformPopulation(Uniform(0, 7), Uniform(0, 7)),
    )
    quiet = eh.MixturePopulation([normal["*_red_noise_log10_A"], eh.UniformPopulation(-18, -16)], Uniform(0, 1))
    return {
        "fixed uniform": None,
        "normal": normal,
        "uniform": {key: index if key.endswith("gamma") else amplitude for key in normal},
        "bivariate": models.bivariate_populations(),
        "mixture": normal | {"*_red_noise_log10_A": quiet},
    }


def main():
    files = sorted(models.SHARED.glob("data/epta_dr2/*.feather")) or sorted(eh.fetch_epta_dr2().glob("*.feather"))
    model = eh.Model(models.build_pta([read_feather(file) for file in files], "hd"))
    first = None
    for label, populations in alternatives().items():
        result = eh.sample(model.with_populations(populations), seed=1)
        first = first or result
        factor = eh.compare([first, result]).log_bayes_factors["2"]
        print(
            f"{label}: ln B against fixed priors {factor[0]:.2f} ± {factor[1]:.2f}; "
            f"Hellings-Downs ln B {result.diagnostics['log_bayes_factor']:.2f}"
        )
        for name in ("gw_log10_A", "gw_gamma"):
            print("  {}: {:.2f} < {:.2f} < {:.2f}".format(name, *result.interval(name)))
        print(" ", background_lines(result)[-1], flush=True)


if __name__ == "__main__":
    main()

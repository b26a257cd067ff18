"""Our version of figures 2 to 7 of arXiv:2511.03667: python -m benchmarks.paper [PULSAR.feather]."""

import sys
from pathlib import Path

import numpy as np

import enterprise_hier as eh
from enterprise_hier.app.config.pulsars import read_feather
from enterprise_hier.plotting import style as plots
from enterprise_hier.plotting.densities import draw_contours, span
from enterprise_hier.plotting.figures import overlaid
from enterprise_hier.plotting.labels import label as symbol

from . import models

OUT = Path("out/paper")
INJECTED = dict(zip(models.NOISE, (-13.6, 3.2, -13.3, 2.0), strict=True))


@plots.styled()
def losses(variants):
    figure, axes = plots.panels(4, "page", 2.4, least_width=3)
    flows = [
        (f"{label}: {part.replace('_', '-')}", getattr(model.prior.flows, part))
        for label, model in variants.items()
        for part in ("push_forward", "pull_backward")
    ]
    for panel, (title, flow) in zip(axes, flows, strict=True):
        epochs, training, validation = flow.history.T
        panel.plot(epochs, training, color=plots.BLUE, label="training")
        panel.plot(epochs, validation, color=plots.ORANGE, label="validation")
        panel.axvline(
            epochs[-1 if flow.recipe.steps else np.argmin(validation)], color=plots.RED, linestyle="--", label="kept"
        )
        panel.set(title=title, xlabel="epoch", ylabel="loss (nats)")
    axes[0].legend(frameon=False)
    plots.finished(figure, OUT / "figure2_losses.png")


def flow_draws(variants):
    for label, model in variants.items():
        sets = {
            name: dict(zip(model.names, m.sample_prior(40_000, seed=1).T, strict=True))
            for name, m in (("exact prior", model), ("flows", model.uncorrected()))
        }
        for number, names in ((3, model.prior.tilde_names), (4, model.physical_names)):
            plots.finished(overlaid(sets, names), OUT / f"figure{number}_{label}.png")


def hyperpriors(model, truth):
    """Returns the normal populations' result at 4,000 live points."""
    results = {}
    for label, each in (("normal", model), ("uniform", model.with_populations(models.populations("single-uniform")))):
        for nlive in (4000, 500):
            result = eh.sample(each, sampler=eh.Nested(nlive), seed=1)
            results[f"{label}, {nlive} live points"] = result
            print(label, nlive, result, "i-nessai's own:", result.diagnostics["nessai"])
    sets = {label: result.samples for label, result in results.items()}
    plots.finished(overlaid(sets, model.physical_names, truth), OUT / "figure5_hyperpriors.png")
    print(
        eh.compare({label: result for label, result in results.items() if "4000" in label}).shifts[
            "uniform, 4000 live points"
        ]
    )
    return results["normal, 4000 live points"]


def dependence(by_label):
    for label, model in by_label.items():
        found = eh.independence(model)
        found.plot(OUT / f"figure6_{label}.png")
        own = found.r2[1, [name.startswith("dm_gp_log10_A_mu") for name in found.hyper_names]][0]
        squared = eh.independence(model, squared=True).r2.max()
        print(
            f"{label}: largest R² {found.r2.max():.3f}; DM amplitude on its mean {own:.3f}; "
            f"largest for squared deviations {squared:.3f}"
        )


@plots.styled()
def correlations(results, pulsar, truth):
    figure, axes = plots.panels(2 * len(results), "page", 2.3, least_width=7 / len(results))
    cases = [(signal, label) for signal in ("red_noise", "dm_gp") for label in results]
    for panel, (signal, label) in zip(axes, cases, strict=True):
        names = [f"{pulsar}_{signal}_{part}" for part in ("gamma", "log10_A")]
        x, y = (results[label].samples[name] for name in names)
        draw_contours(panel, x, y, plots.BLUE, results[label].ess)
        xlim, ylim = (span([result.samples[name] for result in results.values()]) for name in names)
        panel.plot(*(truth[name] for name in names), "+", color=plots.RED)
        title = f"{label}: r = {np.corrcoef(x, y)[0, 1]:.3f}"
        panel.set(title=title, xlim=xlim, ylim=ylim, xlabel=symbol(names[0]), ylabel=symbol(names[1]))
        print(signal, title)
    plots.finished(figure, OUT / "figure7_correlations.png")


def main(file=None):
    given = [Path(file)] if file else list(models.SHARED.glob("data/epta_dr2/J1744-1134.feather"))
    psr = read_feather(given[0]) if given else eh.synthetic_pulsar(seed=1)
    truth = {f"{psr.name}_{name}": value for name, value in INJECTED.items()}
    model = eh.simulate(
        eh.Model(models.build_pta([psr]), models.populations("single-ensemble")), truth=truth, seed=1
    ).model
    variants = {
        "paper": eh.decorrelate(model, projection="uncentred", recipe="paper", seed=1),
        "default": eh.decorrelate(model, seed=1),
    }
    losses(variants)
    flow_draws(variants)
    before = hyperpriors(model, truth)
    dependence({"before": model, **variants, "nonlinear": eh.decorrelate(model, projection="nonlinear", seed=1)})
    after = {
        "as printed": eh.sample(variants["paper"].uncorrected(), seed=1),
        "default": eh.sample(variants["default"], seed=1),
    }
    correlations({"before": before, **after}, psr.name, truth)
    exact = eh.sample(model, seed=1)
    for (label, result), variant in zip(after.items(), variants.values(), strict=True):
        outside = np.isinf(model.log_prior(np.column_stack([result.samples[name] for name in model.names]))).mean()
        print(
            f"{label}: {variant.fidelity}; ln Z off by {result.log_evidence - exact.log_evidence:.3f}; "
            f"posterior outside the support {outside:.1%}"
        )
    print(f"The figures are in {OUT}")


if __name__ == "__main__":
    main(*sys.argv[1:])

"""Times each public function and command beside the stock way, where there is one.

python -m benchmarks.features [--keep FOLDER] [INPUT ...]; a kept result is not sampled again.
"""

import argparse
import contextlib
import logging
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import arviz
import corner
import numpy as np
from enterprise.signals.parameter import Normal, Uniform
from matplotlib import pyplot
from sklearn.kernel_ridge import KernelRidge

import enterprise_hier as eh
from enterprise_hier.app.report import write_report

from . import models

# Each input's PTA and populations, and the ESS to reach.
INPUTS = {
    "single": lambda: (models.benchmark_pta("single"), models.populations("single"), 1000),
    "array-curn": lambda: (models.benchmark_pta("array-curn"), models.populations("array"), 1000),
    "10x-samples": lambda: (models.benchmark_pta("array-curn"), models.populations("array"), 30_000),
    "10x-pulsars": lambda: (models.simulated_array(250)[0].source.pta, models.populations("array"), 1000),
}
KERNEL_DRAWS = 2000


def clocked(job):
    start = time.perf_counter()
    value = job()
    return value, time.perf_counter() - start


def timed(label, ours, stock=None):
    value, seconds = clocked(ours)
    beside = f"; stock {(theirs := clocked(stock)[1]):7.2f} s, {theirs / seconds:5.1f}x" if stock else ""
    print(f"  {label:24} {seconds:7.2f} s{beside}", flush=True)
    return value


def command(*words):
    subprocess.run([sys.executable, "-m", "enterprise_hier", *map(str, words)], check=True, capture_output=True)


def stock_corner(result, names, path):
    corner.corner(np.column_stack([result.samples[name] for name in names]), labels=names).savefig(path, dpi=130)
    pyplot.close()


def stock_independence(model):
    """The paper's kernel ridge regression, for all physical parameters at once."""
    x, count = model.sample_prior(2 * KERNEL_DRAWS, 0), len(model.names) - len(model.physical_names)
    x = (x - x.mean(axis=0)) / x.std(axis=0)
    train, test = np.split(x, 2)
    return [KernelRidge(kernel="rbf").fit(train[:, [j]], train[:, count:]).predict(test[:, [j]]) for j in range(count)]


def time_models(pta, populations):
    model = timed("Model", lambda: eh.Model(pta, populations))
    timed("with_populations", lambda: model.with_populations(populations))
    timed("simulate", lambda: eh.simulate(model, seed=1))
    timed("as_pta", model.as_pta)
    if len(model.data) == 1:
        timed("as_nessai", model.as_nessai)
    x = timed("sample_prior, 10,000", lambda: model.sample_prior(10_000, 1))
    timed("log_prior, 10,000", lambda: model.log_prior(x))
    timed("independence", lambda: eh.independence(model, draws=2 * KERNEL_DRAWS), lambda: stock_independence(model))
    with contextlib.suppress(eh.InputError):
        timed("decorrelate", lambda: eh.decorrelate(model, seed=1))
    return model


def time_files(result, folder):
    draws = {name: values[None] for name, values in result.samples.items()}
    rows, text = np.column_stack(list(result.samples.values())), folder / "stock.txt"
    timed("save", lambda: result.save(folder / "result.nc"), lambda: arviz.from_dict(draws).to_netcdf(folder / "az.nc"))
    timed(
        "load",
        lambda: eh.Result.load(folder / "result.nc"),
        lambda: arviz.from_netcdf(folder / "az.nc").posterior.load(),
    )
    timed("save_chain", lambda: result.save_chain(folder / "chain", overwrite=True), lambda: np.savetxt(text, rows))
    timed(
        "load_chain",
        lambda: eh.Result.load_chain(folder / "chain"),
        lambda: [arviz.ess(column[None], method="mean") for column in np.loadtxt(folder / "chain" / "chain_1.txt").T],
    )
    timed("summary", result.summary, lambda: str(arviz.summary(draws, kind="stats")))


def time_analyses(result, model, populations, folder):
    names = (result.shared_names + list(result.samples))[:10] if len(model.data) > 1 else list(result.samples)
    timed(
        "plot_corner",
        lambda: result.plot_corner(names, path=folder / "corner.png"),
        lambda: stock_corner(result, names, folder / "stock.png"),
    )
    timed("table", result.table)
    timed("plot_populations", lambda: eh.plot_populations(result, path=folder / "populations.png"))
    timed("plot_shrinkage", lambda: eh.plot_shrinkage(result, result, path=folder / "shrinkage.png"))
    timed("plot_spectra", lambda: eh.plot_spectra(result, model, path=folder / "spectra.png"))
    found = timed("sensitivity", lambda: eh.sensitivity(result))
    timed("its table and plot", lambda: (found.summary(), found.plot(folder / "sensitivity.png")))
    timed("report", lambda: write_report(result, folder / "report.html"))
    old, mu = populations["*_dm_gp_gamma"], Normal(2.8, 0.45) if len(model.data) == 1 else Uniform(1, 5)
    other = model.with_populations(populations | {"*_dm_gp_gamma": eh.NormalPopulation(mu, old.sigma, old.bounds)})
    new = timed("reweight", lambda: eh.reweight(result, other, progress=False))
    timed("compare", lambda: eh.compare([result, new]).summary())
    if len(model.data) > 2:
        timed("leave_one_out", lambda: eh.leave_one_out(result, model))


def time_all(name, folder):
    pta, populations, ess = INPUTS[name]()
    model = time_models(pta, populations)
    if (folder / "result.nc").exists():
        result = eh.Result.load(folder / "result.nc")
    else:
        result = timed("sample", lambda: eh.sample(model, ess=ess, seed=1, progress=False))
    print(f"  {result}, {len(result.samples[model.names[0]])} draws")
    time_files(result, folder)
    time_analyses(result, model, populations, folder)
    timed("command: --help", lambda: command("--help"))
    for words in (["summary", folder], ["compare", folder, folder / "result.nc"], ["report", folder]):
        timed(f"command: {words[0]}", lambda words=words: command(*words))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("inputs", nargs="*", default=INPUTS, help=", ".join(INPUTS))
    parser.add_argument("--keep", type=Path)
    arguments = parser.parse_args()
    logging.disable(logging.WARNING)
    with tempfile.TemporaryDirectory() as scratch:
        for name in arguments.inputs:
            print(name, flush=True)
            time_all(name, Path(arguments.keep or scratch) / name)


if __name__ == "__main__":
    main()

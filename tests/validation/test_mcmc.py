"""PTMCMCSampler through each route."""

import numpy as np
import pytest
from enterprise.signals.parameter import Normal, Uniform
from enterprise_extensions import models as stock_models

import enterprise_hier as eh
from benchmarks import models
from benchmarks.chains import prior_jump, run_chain
from enterprise_hier.bridge.presenting.hypermodel import HyperModel

from ..bridge.test_hypermodel import evidences, rivals
from ..cases import AMPLITUDE, AMPLITUDES, QUIET, assert_chain_matches, pulsar, red_pta

pytestmark = [pytest.mark.validation, pytest.mark.shared]


@pytest.mark.parametrize("route", ["stock PTA", "as_pta", "setup_sampler", "stock PTA with flows", "as_pta with flows"])
def test_chains_agree_with_the_single_pulsar_reference(route, tmp_path):
    model = models.benchmark_model("single")
    model = eh.decorrelate(model, seed=1) if "flows" in route else model
    if "stock" in route:
        pta = eh.repair(models.declared_pta(model if "flows" in route else None))
        chain = run_chain(pta, tmp_path, 100_000, jumps=[prior_jump(pta)])
    else:
        chain = run_chain(model.as_pta(), tmp_path, 60_000, setup=route == "setup_sampler")
    if "flows" in route:
        x = model.from_tilde(np.column_stack([chain.samples[name] for name in model.names]))
        chain.samples.update(zip(model.prior.hierarchy.names, x.T, strict=True))
    print(route, chain)
    assert models.disagreements(chain, "single", evidence=False) == []


@pytest.mark.parametrize("name", ["model_singlepsr_noise", "model_2a", "model_3a", "model_general"])
def test_enterprise_extensions_models_agree_with_their_chains(name, tmp_path):
    psrs = [models.pulsar("J1853+1303"), models.pulsar("J1909-3744")]
    noise = {key: value for psr in psrs for key, value in psr.noisedict.items()}
    if name == "model_singlepsr_noise":
        pta = stock_models.model_singlepsr_noise(models.pulsar("J1751-2857"), components=10, tm_svd=True)
        populations = {"*_efac": eh.NormalPopulation(Uniform(0.5, 2), Uniform(0.1, 1), (0.1, 5))}
    else:
        sizes = (
            {"red_components": 10, "common_components": 5}
            if name == "model_general"
            else {"n_rnfreqs": 10, "n_gwbfreqs": 5}
        )
        pta = getattr(stock_models, name)(psrs, noisedict=noise, tm_svd=True, **sizes)
        populations = {"*_red_noise_log10_A": eh.NormalPopulation(Uniform(-16, -12), Uniform(0.5, 2), (-18, -11))}
    model = eh.Model(pta, populations)
    result = eh.sample(model, seed=1, **QUIET)
    chain = run_chain(model.as_pta(), tmp_path, 60_000, setup=True)
    gap = max(abs(shift) for shift in eh.compare([result, chain]).shifts["2"].values())
    print(
        name, result, chain, f"largest shift {gap:.2f} sd", {entry["path"] for entry in model.likelihood.paths.values()}
    )
    assert_chain_matches(chain, result.samples)


def test_a_hypermodels_odds_are_the_ratios_of_evidences(tmp_path):
    np.random.seed(1)
    both = HyperModel(rivals(), log_weights=[0.0, 0.5, -1.0])
    sampler = both.setup_sampler(tmp_path)
    sampler.stream.bit_generator.state = np.random.default_rng(1).bit_generator.state
    sampler.sample(both.initial_sample(), 40_000, thin=2)
    chain, exact = eh.Result.load_chain(tmp_path, model=0), evidences()
    print(chain.diagnostics["model_odds"], exact / exact[0])
    for index, (odds, error) in chain.diagnostics["model_odds"].items():
        assert abs(odds - exact[int(index)] / exact[0]) < 4 * error < 0.4 * odds
    assert len(chain.diagnostics["model_odds"]) == 2
    first = eh.Model(red_pta([pulsar(0)]), {AMPLITUDE: eh.NormalPopulation(Normal(-14, 0.4), 0.5, AMPLITUDES)})
    assert_chain_matches(chain, eh.sample(first, seed=1, **QUIET).samples)

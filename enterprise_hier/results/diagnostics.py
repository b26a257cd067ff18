"""How an estimate was reached, for people to read. No decision of ours rests on it."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from .modes import Mode
from .records import Record


@dataclass(frozen=True)
class NessaiFacts(Record):
    """i-nessai's own estimate, before the final draw."""

    levels: int
    log_evidence: float
    ess: float


@dataclass(frozen=True)
class Diagnostics(Record):
    """docs/sampling.md explains each field."""

    # What ran.
    sampler: str | None = None
    sampler_reason: str | None = None
    settings: dict[str, Any] | None = None
    device: str | None = None
    likelihood: dict[str, dict[str, str]] | None = None
    seconds: float | None = None
    lost_tasks: int | None = None
    # The weights.
    draws: int | None = None
    efficiency: float | None = None
    pareto_k: float | None = None
    largest_weight: float | None = None
    tail_is_safe: bool | None = None
    sd_error: float | None = None
    adaptation_rounds: int | None = None
    failed_factorisations: int | None = None
    excluded_prior_share: float | None = None
    tables_failure: str | None = None
    #: For each parameter that has several.
    modes: dict[str, list[Mode]] | None = None
    nessai: NessaiFacts | None = None
    # The pools.
    log_likelihood_variance: float | None = None
    pulsar_variance: dict[str, float] | None = None
    limiting_pulsars: list[str] | None = None
    pool_sizes: dict[str, int] | None = None
    # The correlations.
    log_bayes_factor: float | None = None
    log_bayes_factor_error: float | None = None
    reweighting_efficiency: float | None = None
    bridging_steps: int | None = None
    surrogate_size: int | None = None
    surrogate_error: float | None = None
    exact_calls: int | None = None
    # `reweight`.
    reweighting: str | None = None
    reused_pools: list[str] | None = None
    # A chain.
    slowest: str | None = None
    #: For each other model of a `HyperModel` chain, its odds over the one that was picked, and their error.
    model_odds: dict[str, tuple[float, float]] | None = None
    # The command.
    fixed_prior_failure: str | None = None


def method_lines(facts: Diagnostics) -> list[str]:
    """Which sampler and likelihood path ran, and why."""
    lines = [f"Sampler: {facts.sampler} ({facts.sampler_reason})"] if facts.sampler else []
    lines += path_lines(facts.likelihood or {})
    for name, modes in (facts.modes or {}).items():
        listed = ", ".join(f"{mode.share:.1%} about {mode.median:.5g}" for mode in modes)
        lines.append(f"{name} has separate modes, which one interval describes poorly: {listed}")
    for index, (odds, error) in (facts.model_odds or {}).items():
        lines.append(f"Odds of model {index} over this one: {odds:.3g} ± {error:.2g}")
    if facts.limiting_pulsars and len(facts.pulsar_variance or ()) > len(facts.limiting_pulsars):
        lines.append(
            f"Most of the Monte Carlo noise (not physical noise) comes from {', '.join(facts.limiting_pulsars)}"
        )
    if facts.failed_factorisations:
        lines.append(f"{facts.failed_factorisations} trial points could not be factorised and count as impossible")
    if facts.excluded_prior_share:
        lines.append(
            f"{facts.excluded_prior_share:.0%} of the prior has a covariance that is not positive definite, and so no "
            "likelihood. The prior is not renormalised."
        )
    if facts.tables_failure:
        lines.append(
            f"The posterior is whole, but tables for its plots or analyses are missing: {facts.tables_failure}"
        )
    return lines


def path_lines(paths: Mapping[str, Mapping[str, Any]]) -> list[str]:
    """One line for each way in which pulsars' likelihoods are computed."""
    pulsars = defaultdict(list)
    for pulsar, path in paths.items():
        how = "direct" if path["path"] == "direct" else "through Enterprise"
        pulsars[how, path["reason"]].append(pulsar)
    lines = []
    for (how, reason), names in pulsars.items():
        who = ", ".join(names) if len(names) <= 6 else f"{len(names)} pulsars"
        lines.append(f"Likelihood {how} ({reason}): {who}")
    return lines

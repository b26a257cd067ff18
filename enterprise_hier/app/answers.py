"""What a co-author asks of a result, answered in words."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from ..analyses.detection.orfs import TITLES
from ..analyses.sensitivity import Sensitivity
from ..plotting.labels import is_hyperparameter
from ..results.result import Result
from ..results.summary import background_lines, correlation_names, evidence_lines
from ..results.table import rounded
from ..results.tables import LEVELS
from ..support.arrays import Array, quantiles
from .findings import Findings, NullFacts, StatisticFacts

# The lowest part of an amplitude's range that stands for no process, and the draws that its prior must promise there.
QUIET_SHARE, LEAST_EXPECTED = 0.1, 30
# Where no draw is seen, this many may still be expected.
MAY_BE_UNSEEN = 3
# Bayes factors for moderate and for strong evidence; p-values for a hint and for evidence (3σ).
MODERATE, STRONG, HINT, EVIDENCE = 10, 100, 0.05, 0.00135
# The S/N from which another pattern, fitted together with Hellings-Downs, counts as present.
RIVAL_SNR = 2
# Shifts of a posterior mean, in its standard deviations.
NOTABLE_SHIFT, LARGE_SHIFT = 0.3, 1.0


@dataclass(frozen=True)
class Answer:
    headline: str
    details: list[str]


def common_names(result: Result) -> list[str]:
    """The physical parameters that are no single pulsar's."""
    description = result.records.description
    # Another program's chain does not say which are hyperparameters, but their names do.
    physical = description.physical_names or [name for name in result.samples if not is_hyperparameter(name)]
    return [name for name in result.shared_names if name in physical and name not in description.hyper_names]


def shares_a_signal(result: Result) -> bool:
    """A correlated process of fixed spectrum has no parameter."""
    return bool(common_names(result) or correlation_names(result.records.description))


def is_there_a_background(result: Result, findings: Findings) -> Answer:
    names, headlines, details = common_names(result), [], []
    for name in (name for name in names if name.endswith("_log10_A") or name.startswith("log10_A_")):
        factor, words = _against_quiet(result, name)
        signal = name.removesuffix("_log10_A").removeprefix("log10_A_")
        headlines.append(_process_verdict(factor, signal))
        details += words
    if not shares_a_signal(result):
        headlines.append("This model does not look for one: its pulsars share no process.")
    if findings.phase:
        headlines.append(_correlation_verdict(findings.phase, findings.statistic))
    quoted = [f"{name} = {_interval(result.samples[name])}" for name in names if "rho" not in name][:6]
    details = [f"Median and 90% interval: {'; '.join(quoted)}"] * bool(quoted) + details + background_lines(result)
    return Answer(" ".join(headlines) or "See the posterior below.", details)


def how_sure(result: Result, findings: Findings) -> Answer:
    details = evidence_lines(result)[1:]
    if statistic := findings.statistic:
        details.append("Optimal statistic: S/N = {:.2f} ± {:.2f} over the posterior.".format(*statistic.snr))
        if statistic.joint_snr:
            each = (f"{TITLES[orf]} {mean:.1f} ± {sd:.1f}" for orf, (mean, sd) in statistic.joint_snr.items())
            details.append(f"S/N when three patterns are fitted together: {', '.join(each)}.")
    details += [null.words for null in (findings.phase, findings.sky) if null]
    if findings.phase and correlation_names(result.records.description):
        details.append("These draws are of the correlated model. For a paper, take p from the uncorrelated model's.")
    if findings.dropout and findings.dropout.factors:
        factors = findings.dropout.factors
        most, least = max(factors, key=factors.__getitem__), min(factors, key=factors.__getitem__)
        details.append(
            f"{most} supports the {findings.dropout.kind} most (dropout factor {factors[most]:.3g}), "
            f"and {least} least ({factors[least]:.2g})."
        )
    if findings.phase:
        headline = f"Data with no correlations would show the pattern as strongly with {_chance(findings.phase)}."
    else:
        headline = "The correlations between the pulsars were not tested against a null distribution."
    return Answer(headline, details)


def which_model(result: Result) -> Answer:
    description = result.records.description
    data, correlations = description.data, correlation_names(description)
    if not data:
        return Answer("Not known: another program's chain does not record its model.", [])
    toas = sum(facts.toas for facts in data.values())
    parts = [f"{len(data)} pulsar{'s' * (len(data) > 1)} with {toas:,} TOAs"]
    parts += [f"{signal} has {name} correlations" for signal, name in correlations.items()]
    if common_names(result) and not correlations:
        parts.append("no random process is correlated between them")
    populations = [name for factor in description.prior.factors if factor.hyperparameters for name in factor.label]
    parts.append(f"priors learned for {', '.join(populations)}" if populations else "fixed noise priors")
    counts = Counter(signal for facts in data.values() for signal in facts.signals)
    signals = (signal + f" (in {count})" * (count < len(data)) for signal, count in counts.items())
    details = [f"Signals: {', '.join(signals)}.", f"{len(description.names)} parameters.", *evidence_lines(result)[:1]]
    return Answer("; ".join(parts) + ".", details)


def how_much_is_the_prior(
    result: Result, findings: Findings, fixed_draws: Mapping[str, Array], sensitivity: Sensitivity | None
) -> Answer:
    names = common_names(result)
    if not result.records.description.hyper_names:
        return Answer(
            "Not measured: that takes a run of the command with populations, which tries fixed priors too.", []
        )
    shifts = {
        name: (result.samples[name].mean() - fixed_draws[name].mean()) / result.samples[name].std()
        for name in names
        if name in fixed_draws
    }
    details = list(_against_fixed(result, findings))
    if sensitivity and names:
        largest = np.nanmax(sensitivity.largest_shifts[[sensitivity.parameters.index(name) for name in names]])
        details.append(f"Modest changes of the hyperpriors move the common parameters by at most {largest:.2f} sd.")
    flags = sensitivity.flags if sensitivity else {}
    for flag in dict.fromkeys(flags.values()):
        details.append(f"For the hyperparameters {', '.join(name for name in flags if flags[name] == flag)}: {flag}.")
    if shifts:
        name = max(shifts, key=lambda name: abs(shifts[name]))
        size = "Little" if abs(shifts[name]) < NOTABLE_SHIFT else "Some" if abs(shifts[name]) < LARGE_SHIFT else "Much"
        headline = f"{size}: from fixed noise priors to learned ones, {name} moves most, by {shifts[name]:+.1f} sd."
    elif findings.fixed:
        headline = "The figures below show each pulsar's noise under the fixed priors and under the learned ones."
    else:
        headline = "This result has no run under fixed priors to be compared with."
    return Answer(headline, details)


def both_priors(result: Result, findings: Findings, fixed_draws: Mapping[str, Array]) -> list[list[str]]:
    """Rows of a quantity, its value under the learned priors, and that under the fixed ones."""
    rows = [
        [name, _interval(result.samples[name]), _interval(fixed_draws[name])]
        for name in common_names(result)
        if name in fixed_draws
    ]
    fixed, facts = findings.fixed, result.records.diagnostics
    if fixed and fixed.log_bayes_factor is not None and facts.log_bayes_factor is not None:
        factors = (f"{each.log_bayes_factor:.2f} ± {each.log_bayes_factor_error:.2f}" for each in (facts, fixed))
        rows.append(["ln Bayes factor for the correlations", *factors])
    if fixed and fixed.phase and findings.phase:
        rows.append(["Hellings–Downs S/N", *(f"{null.snr:.2f}" for null in (findings.phase, fixed.phase))])
        rows.append(["Phase shifts", *map(_chance, (findings.phase, fixed.phase))])
    return rows


def _against_fixed(result: Result, findings: Findings) -> Iterator[str]:
    if fixed := findings.fixed:
        factor = result.log_evidence - fixed.log_evidence
        error = math.hypot(result.log_evidence_error, fixed.log_evidence_error)
        yield f"ln Bayes factor of the learned noise priors over the fixed ones = {factor:.2f} ± {max(error, 0.01):.2f}"
        yield f"The run under fixed priors is a short one, worth {fixed.ess:.0f} independent draws."
    if failure := result.records.diagnostics.fixed_prior_failure:
        yield f"The run under fixed priors failed: {failure}"


def _against_quiet(result: Result, name: str) -> tuple[float, list[str]]:
    """The Bayes factor of the model over itself with `name` at its quietest, or its lower limit; NaN if unknown.

    That is the prior probability of the quiet part over its posterior probability.
    """
    values = result.records.tables.prior_quantiles.get(name)
    if values is None:
        return math.nan, []
    edge = values[0] + QUIET_SHARE * (values[-1] - values[0])
    expected, seen = result.ess * np.interp(edge, values, LEVELS), result.ess * (result.samples[name] < edge).mean()
    if expected < LEAST_EXPECTED:
        return math.nan, []
    against = f"Bayes factor against a process that is nearly absent ({name} < {edge:.1f})"
    factor = expected / max(seen, MAY_BE_UNSEEN)
    if seen >= MAY_BE_UNSEEN:
        return factor, [f"{against}: about {float(f'{factor:.2g}'):g}."]
    return factor, [f"{against}: over {factor:.0f}, which is the most that these draws can show."]


def _process_verdict(factor: float, signal: str) -> str:
    if math.isnan(factor):
        return f"These draws cannot weigh the common process {signal} against none."
    if factor < MODERATE:
        return f"These draws show no clear sign of a process that the pulsars share ({signal})."
    amount = "strong" if factor >= STRONG else "at least moderate"
    return f"There is {amount} evidence that the pulsars share a process ({signal})."


def _correlation_verdict(null: NullFacts, statistic: StatisticFacts | None) -> str:
    # The patterns overlap, so a clock or ephemeris error alone can give Hellings-Downs a small p.
    joint = {orf: mean for orf, (mean, _) in statistic.joint_snr.items()} if statistic else {}
    best = max(joint, key=joint.__getitem__, default="hd")
    if null.p_value <= HINT and best != "hd" and joint[best] >= RIVAL_SNR > joint["hd"]:
        return (
            f"The pulsars are correlated, but a {TITLES[best]}, as from an error of the clock or the ephemeris, "
            "fits that better than the Hellings–Downs pattern of gravitational waves."
        )
    amount = "evidence for" if null.p_value <= EVIDENCE else "a hint of" if null.p_value <= HINT else "no sign of"
    return f"There is {amount} the Hellings–Downs correlations that mark gravitational waves."


def _chance(null: NullFacts) -> str:
    return f"p {'=' if null.exceeding else '≲'} {null.p_value:.2g}"


def _interval(draws: Array) -> str:
    value, above, below, exponent = rounded(*quantiles(draws, [0.05, 0.5, 0.95]))
    return f"{value} (+{above}, -{below})" + f" × 1e{exponent}" * bool(exponent)

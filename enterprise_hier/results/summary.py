"""A result in words and tables."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from tabulate import tabulate

from ..errors import SamplingError
from ..populations.optional import is_absent
from .description import Description
from .diagnostics import method_lines
from .posterior import Posterior

# Fewer effective draws than this leave the ends of a 90% interval uncertain by over a tenth of an sd.
LEAST_QUOTABLE_ESS = 400
CORRELATED_BY = " (correlated by "
IF_PRESENT = (
    "Presence is the probability that a process is there. The rest of its row holds given that it is, and rests on "
    "that share of the draws."
)
CORRELATIONS = {"hd_orf": "Hellings–Downs", "a custom function": "custom"}


def text_table(rows: Iterable[Sequence[Any]], headers: Sequence[str]) -> str:
    return tabulate(list(rows), headers, disable_numparse=True, stralign="right", colalign=("left",))


def digits(value: float, scale: float) -> str:
    """`value` to the precision that a spread of `scale` warrants."""
    places = 1 - int(np.floor(np.log10(scale))) if 0 < scale < np.inf else 3
    return f"{value:.{max(places, 2)}f}" if places <= 7 else f"{value:.4e}"


def parameter_rows(
    result: Posterior, names: Sequence[str], truth: Mapping[str, float] | None = None
) -> tuple[list[list[str]], list[str]]:
    """Rows and headers of the table of posteriors. Those of an optional process hold given that it is present."""
    rows, presence, switches = [], result.presence, result.switches
    has_optional = any(name in switches for name in names)
    for name in names:
        draws = result.if_present(name)
        mean, sd = (draws.mean(), draws.std()) if len(draws) else (np.nan, np.nan)
        low, median, high = result.interval(name)
        row = [name, *(digits(value, sd) if len(draws) else "" for value in (median, low, high, mean, sd))]
        if has_optional:
            row.append(f"{presence[switches[name]]:.2f}" if name in switches else "")
        if truth is not None and name in switches and is_absent(truth.get(switches[name], 0.0)):
            row += ["absent", ""]
        elif truth is not None and name in truth:
            row += [digits(truth[name], sd), f"{(mean - truth[name]) / sd:+.1f}" if len(draws) else ""]
        elif truth is not None:
            row += ["", ""]
        rows.append(row)
    headers = ["parameter", "median", "5%", "95%", "mean", "sd", *["presence"] * has_optional]
    return rows, headers + ["injected", "off by (sd)"] * (truth is not None)


def evidence_lines(result: Posterior) -> list[str]:
    facts, lines = result.records.diagnostics, []
    if np.isfinite(result.log_evidence):
        lines.append(f"ln Z = {result.log_evidence:.3f} ± {result.log_evidence_error:.3f}")
    if facts.log_bayes_factor is not None:
        factor, error = facts.log_bayes_factor, facts.log_bayes_factor_error
        names = " and ".join(dict.fromkeys(correlation_names(result.records.description).values())) or "the"
        lines.append(f"ln Bayes factor for {names} correlations over none = {factor:.2f} ± {error:.2f}")
    return lines


def signal_name(words: str) -> str:
    """A signal's name, from the words in which a description gives it."""
    return words.partition(CORRELATED_BY)[0]


def correlation_names(description: Description) -> dict[str, str]:
    """What each correlated signal's correlations are called."""
    parts = (words.partition(CORRELATED_BY) for facts in description.data.values() for words in facts.signals)
    functions = {signal: function.removesuffix(")") for signal, _, function in parts if function}
    return {signal: CORRELATIONS.get(name, name.removesuffix("_orf")) for signal, name in functions.items()}


def background_lines(result: Posterior) -> list[str]:
    """For each common amplitude, what PTA papers quote."""
    owners, lines = result.records.description.owners, []
    for name in result.samples:
        if not name.endswith("_log10_A") or owners.get(name):
            continue
        if name in result.switches:
            lines.append(f"{name}: present with probability {result.presence[name]:.3f}")
        if not is_absent(limit := result.upper_limit(name)):
            error = result.errors(name).quantiles[0.95]
            lines.append(f"{name}: 95% upper limit {limit:.2f} (numerical error {error:.2g}) under this model's prior")
        signal = name.removesuffix("_log10_A")
        if f"{signal}_gamma" in result.samples:
            try:
                low, median, high = np.quantile(result.amplitude_at(13 / 3, signal), [0.05, 0.5, 0.95])
                lines.append(f"{name} at gamma = 13/3: {median:.2f} (90% in [{low:.2f}, {high:.2f}])")
            except SamplingError as error:
                lines.append(f"{name} at gamma = 13/3: not estimated. {error}")
    return lines


def prior_lines(description: Description) -> list[str]:
    """Each population with its hyperpriors, then the other priors."""
    factors = description.prior.factors
    prior_of = {name: factor.distribution for factor in factors for name in factor.names}
    lines, hypers = [], set(description.hyper_names)
    for factor in sorted(factors, key=lambda factor: not factor.hyperparameters):
        names = [name for name in factor.names if name not in hypers]
        if not names:
            continue
        what = f"{', '.join(factor.label)} ({len(factor.members)} members)" if factor.label else _some(names)
        given = [
            f"{source} ~ {prior_of[source]}" if isinstance(source, str) else f"{slot} = {source:g}"
            for slot, source in factor.hyperparameters.items()
        ]
        lines.append(f"{what}: {factor.distribution}" + (f", with {'; '.join(given)}" if given else ""))
    return lines


def verdict(result: Posterior) -> tuple[bool, str]:
    """Whether the result has enough effective draws to quote, in a sentence."""
    facts = result.records.diagnostics
    text = f"Effective sample size {result.ess:.0f}"
    if facts.pareto_k is not None:
        text += f"; Pareto k {facts.pareto_k:.2f}; largest weight {facts.largest_weight:.2%} of the total"
    if result.ess < LEAST_QUOTABLE_ESS:
        return False, f"{text}. Too few to quote intervals: sample on to at least {LEAST_QUOTABLE_ESS}."
    return True, f"{text}."


def summarise(result: Posterior, truth: Mapping[str, float] | None) -> str:
    names = list(dict.fromkeys([*result.shared_names, *result.samples]))
    replaced = [f"  {name}: {prior}" for name, prior in result.records.description.replaced_priors.items()]
    blocks = [
        [*evidence_lines(result), verdict(result)[1], *method_lines(result.records.diagnostics)],
        [text_table(*parameter_rows(result, names, truth)), *[IF_PRESENT] * bool(result.switches)],
        background_lines(result),
        ["Enterprise priors replaced by a population (they have no effect):", *replaced] if replaced else [],
    ]
    return "\n\n".join("\n".join(block) for block in blocks if block)


def _some(names: Sequence[str]) -> str:
    return ", ".join(names) if len(names) <= 3 else f"{names[0]} and {len(names) - 1} more"

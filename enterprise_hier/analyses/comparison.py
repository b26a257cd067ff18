"""Results on the same data, side by side."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from ..errors import InputError
from ..plotting.labels import Labels
from ..results.result import Result
from ..results.same_data import require_comparable_evidences
from ..results.summary import digits, text_table
from ..support.files import PathLike

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from ..plotting.style import Width

MAX_PANELS = 16


@dataclass(frozen=True, eq=False)
class Comparison:
    """Each result against the first.

    Attributes
    ----------
    log_bayes_factors
        ln Z less the first result's, and its error; NaN for a chain, which has no evidence.
    shifts
        For each parameter that a result shares with the first, the shift of its mean in the first's sd.
    """

    results: dict[str, Result]
    log_bayes_factors: dict[str, tuple[float, float]]
    shifts: dict[str, dict[str, float]]

    def summary(self) -> str:
        evidence = (
            [
                label,
                f"{r.log_evidence:.3f} ± {r.log_evidence_error:.3f}",
                "{:+.2f} ± {:.2f}".format(*self.log_bayes_factors[label]),
            ]
            if math.isfinite(r.log_evidence)
            else [label, "none", "none"]
            for label, r in self.results.items()
        )
        rows = ([name, *(self._cell(label, name) for label in self.results)] for name in self._names())
        return "\n\n".join(
            [
                text_table(evidence, ["model", "ln Z", "ln Bayes factor"]),
                text_table(rows, ["median [5%, 95%] (shift in sd)", *self.results]),
            ]
        )

    __str__ = summary

    def plot(
        self,
        names: Sequence[str] | None = None,
        path: PathLike | None = None,
        *,
        labels: Labels = None,
        width: "Width | None" = None,
    ) -> "Figure":
        """Overlaid posteriors of `names` (or patterns): by default, the first that the results share."""
        from ..plotting.absent import with_absent_beside
        from ..plotting.figures import overlaid
        from ..plotting.style import finished

        first = next(iter(self.results.values()))
        shown = first.select(names) if names else self._names()[:MAX_PANELS]
        optional = [name for name in shown if any(name in result.presence for result in self.results.values())]
        sets = {title: (result.samples, result.ess) for title, result in self.results.items()}
        moved, _, labels = with_absent_beside(optional, sets, {}, labels)
        return finished(
            overlaid({title: samples for title, (samples, _) in moved.items()}, shown, labels=labels, width=width), path
        )

    def _names(self) -> list[str]:
        first, *others = self.results.values()
        names = dict.fromkeys([*first.shared_names, *first.samples])
        return [name for name in names if any(name in other.samples for other in others)] or list(names)

    def _cell(self, label: str, name: str) -> str:
        result = self.results[label]
        if name not in result.samples:
            return ""
        if not len(draws := result.if_present(name)):
            return "absent"
        low, median, high = (digits(value, 10 * draws.std()) for value in result.interval(name))
        shift = "" if label == next(iter(self.results)) else f" ({self.shifts[label][name]:+.2f})"
        chance = f" if present, {result.presence[result.switches[name]]:.0%}" if name in result.switches else ""
        return f"{median} [{low}, {high}]{chance}{shift}"


def compare(results: Mapping[str, Result] | Sequence[Result]) -> Comparison:
    """Bayes factors and shifts of two or more results, given by label or as a list, against the first."""
    if isinstance(results, Result) or len(results) < 2:
        raise InputError("compare needs at least two results.")
    pairs = results.items() if isinstance(results, Mapping) else enumerate(results, start=1)
    labelled = {str(label): result for label, result in pairs}
    if not all(isinstance(result, Result) for result in labelled.values()):
        raise InputError("compare takes results; load files with Result.load first.")
    with_evidence = [result for result in labelled.values() if math.isfinite(result.log_evidence)]
    for other in with_evidence[1:]:
        require_comparable_evidences(with_evidence[0].records.description, other.records.description)
    first = next(iter(labelled.values()))
    factors = {
        label: (
            r.log_evidence - first.log_evidence,
            (r is not first) * math.hypot(r.log_evidence_error, first.log_evidence_error),
        )
        for label, r in labelled.items()
    }
    shifts = {
        label: {
            name: float((r.samples[name].mean() - x.mean()) / x.std())
            for name, x in first.samples.items()
            if name in r.samples
        }
        for label, r in labelled.items()
    }
    return Comparison(labelled, factors, shifts)

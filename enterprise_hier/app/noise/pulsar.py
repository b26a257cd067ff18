"""One pulsar's whole job, as a task for any worker."""

import io
import time
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ...analyses.reconstruction import reconstruct
from ...analyses.selection.best_point import best_point
from ...analyses.selection.choosing import Choices
from ...analyses.selection.comparing import compare_candidates
from ...bridge.reading.constants import constant_values
from ...model import Model
from ...results.result import Result
from ...results.summary import parameter_rows
from ...support.arrays import digest
from ..attempts import Attempts
from ..config.assembly import Assembly, assemble
from ..config.candidates import Menu
from ..config.pulsars import Data
from ..config.schema import Signals
from .records import FORMAT_VERSION, Candidate, PulsarRecord

# A model needs a parameter. One that has none gets this process, which changes no digit of its likelihood.
SILENT = {"name": "silent", "components": 1, "span": "pulsar", "log10_A": {"uniform": [-40, -39]}, "gamma": 0}
DATA_FIELDS = ("toas", "residuals", "toaerrs", "freqs", "Mmat")
RECONSTRUCTION_DRAWS, FIGURE_DPI = 40, 130


@dataclass(frozen=True, eq=False)
class PulsarJob:
    """`data.exclude` holds the array's other pulsars, whose keys in `noise` are not this one's."""

    psr: Any
    menu: Menu
    data: Data
    noise: dict[str, Any] | None
    array_span: float
    ess: float

    @property
    def inputs(self) -> str:
        """A hash that changes with this pulsar's data and model, and not with any other's."""
        psr, tables = self.psr, [slot.table for slot in self.menu.slots]
        arrays = [np.asarray(getattr(psr, field), dtype=float) for field in DATA_FIELDS]
        backends = np.asarray(psr.backend_flags, dtype=str)
        flags = {flag: np.asarray(values, dtype=str) for flag, values in psr.flags.items()}
        others = tuple(f"{name}_" for name in self.data.exclude if not psr.name.startswith(name))
        noise = None if self.noise is None else {k: v for k, v in self.noise.items() if not k.startswith(others)}
        processes = [table for table in tables if table.keys() & {"components", "shortest_period"}]
        span = self.array_span if any(table.get("span", "array") == "array" for table in processes) else None
        settings = [self.menu, self.data.equad, self.data.ignore_noise, span, float(self.ess)]
        return digest(psr.name, arrays, backends, flags, getattr(psr, "noisedict", None), noise, settings)

    def assembly(self, choices: Choices, silent: bool = False) -> Assembly:
        """One candidate's PTA, with the `SILENT` process if that is asked for."""
        signals = self.menu.settings | self.menu.tables(choices)
        if silent:
            signals["red_noise"] = [*signals.get("red_noise", ()), SILENT]
        return assemble([self.psr], Signals.model_validate(signals), self.data, self.noise, self.array_span)

    @property
    def effort(self) -> int:
        """Only to start the long jobs first."""
        return len(self.menu.candidates) * len(self.psr.toas)


@dataclass(frozen=True, eq=False)
class Fitted:
    """There is no `result` if the chosen model has no parameter. `figure` is a PNG of the fit."""

    record: PulsarRecord
    result: Result | None
    figure: bytes | None


def fit_pulsar(job: PulsarJob, threshold: float, seed: int) -> Fitted | str:
    """The pulsar's outputs, or why there are none."""
    attempt = Attempts()
    return attempt("fit", lambda: _fitted(job, threshold, seed)) or attempt.failures["fit"]


def _fitted(job: PulsarJob, threshold: float, seed: int) -> Fitted:
    began, name, choices = time.monotonic(), job.psr.name, job.menu.candidates
    parameters, notes, constants = {}, {}, {}

    def build(k: int) -> Model:
        assembly = job.assembly(choices[k])
        parameters[k], notes[k] = list(assembly.pta.param_names), dict(assembly.notes[name])
        constants[k] = constant_values(assembly.pta)
        return Model(assembly.pta if parameters[k] else job.assembly(choices[k], silent=True).pta)

    compared = compare_candidates(choices, build, threshold, job.ess, seed)
    evidences, chosen, result = compared.evidences, compared.chosen, compared.result
    best, free = best_point(result, compared.model), parameters[chosen]
    record = PulsarRecord(
        format_version=FORMAT_VERSION,
        pulsar=name,
        inputs=job.inputs,
        seed=seed,
        candidates=[
            Candidate(
                dict(own), float(evidences.values[k]), float(evidences.errors[k]), parameters[k], compared.alone.get(k)
            )
            for k, own in enumerate(choices)
        ],
        chosen=chosen,
        medians=constants[chosen] | (result.noise_dictionary() if free else {}),
        best=constants[chosen] | result.records.description.with_vectors({key: best[key] for key in free}),
        posterior=parameter_rows(result, free)[0],
        signals=notes[chosen],
        seconds=0.0,
    )
    record, figure = _checked(record, result, compared.model)
    return Fitted(replace(record, seconds=time.monotonic() - began), result if free else None, figure)


def _checked(record: PulsarRecord, result: Result, model: Model) -> tuple[PulsarRecord, bytes | None]:
    """The record with the tests of the whitened residuals, and their figure. A failure here costs no evidence."""
    attempt, image = Attempts(), io.BytesIO()
    fit = attempt(
        "check", lambda: reconstruct(result, model, draws=RECONSTRUCTION_DRAWS, seed=record.seed)[record.pulsar]
    )
    if fit:
        record = replace(record, p_value=float(fit.p_value), p_values=fit.p_values)
        shown = [signal for signal in fit.processes if signal not in (*fit.nuisances, SILENT["name"])]
        attempt("check", lambda: fit.plot(signals=shown).savefig(image, format="png", dpi=FIGURE_DPI))
    failure = attempt.failures.get("check")
    return replace(record, check_failure=failure), None if failure else image.getvalue()

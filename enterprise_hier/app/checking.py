"""What `check` says of a config."""

from collections import defaultdict

from ..engines.registry import choose
from ..model import Model
from ..results.diagnostics import path_lines
from ..results.summary import prior_lines
from .config.assembly import Notes
from .config.building import build_sampler
from .plan import Plan

# The signals whose notes say how the data and the noise values were read.
READING = ("timing model", "white noise")


def check(plan: Plan) -> str:
    """What a run would do, without sampling."""
    built = plan.build()
    model = built.model
    blocks = [
        [f"{len(model.names)} parameters:", *_indented(model.names)],
        ["Priors:", *_indented(prior_lines(model.describe()))],
        ["Signals:", *_indented(signal_lines(built.notes))] if built.notes else [],
        ["Pulsars:", *_indented(_pulsar_lines(model))],
        [*path_lines(model.likelihood.paths), _sampler_line(plan, model)],
    ]
    return "\n\n".join("\n".join(block) for block in blocks if block)


def signal_lines(notes: Notes, only: tuple[str, ...] | None = None) -> list[str]:
    """A line for each signal and each way in which it was built, with the pulsars that have it so."""
    pulsars: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for pulsar, own in notes.items():
        for signal, note in own.items():
            if only is None or signal in only:
                pulsars[signal][note].append(pulsar)
    lines = []
    for signal, by_note in pulsars.items():
        for note, names in by_note.items():
            who = f"all {len(names)} pulsars" if len(names) == len(notes) > 1 else ", ".join(names)
            lines.append(f"{signal} ({who}): {note}")
    return lines


def _indented(lines: list[str]) -> list[str]:
    return [f"  {line}" for line in lines]


def _pulsar_lines(model: Model) -> list[str]:
    paths = model.likelihood.paths
    return [
        f"{name}: {own.toas} TOAs, {paths[name]['path']} path; {', '.join(own.signals)}"
        for name, own in model.data.items()
    ]


def _sampler_line(plan: Plan, model: Model) -> str:
    chosen, reason = choose(model, build_sampler(plan.config.sampling))
    line = f"Sampler: {chosen.name}, because {reason}."
    if decorrelation := plan.config.decorrelation:
        return f"Decorrelated with the {decorrelation.projection} projection. Without that: {line}"
    return line

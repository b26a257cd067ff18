"""`enterprise-hier noise` on the EPTA's pulsars.

python -m benchmarks.noise OUT            its choices beside those in the files, as docs/noise.md has them
python -m benchmarks.noise OUT PULSAR...  those pulsars' evidences and CPU time, beside `sample` on each candidate
"""

import sys
import time
from pathlib import Path

import numpy as np

import enterprise_hier as eh
from enterprise_hier.analyses.selection.comparing import compare_candidates
from enterprise_hier.app import cli
from enterprise_hier.app.noise.command import pulsar_jobs
from enterprise_hier.app.noise.folder import NoiseFolder
from enterprise_hier.app.noise.tables import in_words
from enterprise_hier.app.plan import Plan

from . import models

EXAMPLE = Path(__file__).parents[1] / "examples" / "epta-noise.toml"
SIGNALS = {"red_noise": ("red", "red"), "dm_gp": ("DM", "dm_gp"), "chrom_gp": ("scattering", "chrom")}


def write_config(out):
    out.mkdir(parents=True, exist_ok=True)
    text = EXAMPLE.read_text().replace("data/*.feather", (models.SHARED / "data" / "epta_dr2").as_posix())
    (out / "run.toml").write_text(text)
    return out / "run.toml"


def print_choices(folder):
    print("| pulsar | chosen | in the file | ln B, red | DM | scattering | p of the fit |")
    print("|---|---|---|--:|--:|--:|--:|")
    for name in models.epta_names():
        if (record := NoiseFolder(folder).record(name)) is None:
            continue
        chosen, stored = record.candidates[record.chosen].choices, models.pulsar(name).noisedict
        ours = [word for signal, (word, _) in SIGNALS.items() if chosen[signal]]
        counts = {word: count for word, key in SIGNALS.values() if (count := stored[f"{name}_{key}_components"])}
        theirs = ", ".join(f"{word} {count}" for word, count in counts.items())
        mark = "" if ours == list(counts) else "**"
        factors = [f"{record.evidences.for_signal(signal).value:z.1f}".replace("-", "−") for signal in SIGNALS]
        p_value = f"{record.p_value:.1g}" if record.p_value >= 1e-4 else "< 0.0001"
        print("| " + " | ".join([name, mark + (", ".join(ours) or "none") + mark, theirs, *factors, p_value]) + " |")


def against_sample(job, seed=1):
    choices, start = job.menu.candidates, time.process_time()
    ours = compare_candidates(choices, lambda k: eh.Model(job.assembly(choices[k]).pta), 3, job.ess, seed).evidences
    shared, start = time.process_time() - start, time.process_time()
    for own, value, error in zip(choices, ours.values, ours.errors, strict=True):
        alone = eh.sample(eh.Model(job.assembly(own).pta), ess=job.ess, seed=seed, workers=1, progress=False)
        miss = value - alone.log_evidence
        score = miss / np.hypot(error, alone.log_evidence_error)
        print(f"  {in_words(own)}: {miss:+.3f} ({score:+.1f} errors), {time.process_time() - start:.0f} s", flush=True)
    separate = time.process_time() - start
    print(f"{job.psr.name}: {shared:.0f} s against {separate:.0f} s, a ratio of {separate / shared:.1f}", flush=True)


def main(out, *pulsars):
    config = write_config(Path(out))
    if pulsars:
        jobs = pulsar_jobs(Plan.read(config))
        for name in pulsars:
            against_sample(jobs[name])
    else:
        cli.main(["noise", str(config), "--out", str(config.parent / "noise"), "--overwrite"])
        print_choices(config.parent / "noise")


if __name__ == "__main__":
    main(*sys.argv[1:])

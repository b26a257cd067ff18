"""Runs stock baselines beside ours: python -m benchmarks.run [GROUP ...], on Linux.

Each timing has a fresh process on fixed cores, with nothing compiled yet.
"""

import contextlib
import json
import logging
import os
import statistics
import subprocess
import sys
import tempfile
import time

import psutil

SEEDS = (1, 2, 3)


def calls(name):
    return [
        (f"{name}: {how}", 1, SEEDS[:1] if "array" in name else SEEDS, "likelihood_calls", name, how)
        for how in ("stock", "one at a time", "batch")
    ]


# In each list, the first job is the baseline. A job is (label, cores, seeds, function, arguments...).
GROUPS = {
    "single": [
        [
            ("stock i-nessai", 1, SEEDS, "stock_nessai", "single"),
            ("nested", 1, SEEDS, "ours", "single", "nested"),
            ("pooled", 1, SEEDS, "ours", "single", "pooled"),
        ]
    ],
    "likelihood": [
        calls(name)
        for name in ("single", "array-curn", "array-hd", "19000-toas", "300-frequencies", "free-spectrum", "free-white")
    ],
    "flows": [[("paper's recipe", 1, SEEDS, "flows", "paper"), ("tuned", 1, SEEDS, "flows", "tuned")]],
    "mcmc": [
        [
            ("stock PTMCMCSampler", 1, SEEDS, "chain", "single", 60_000, True),
            ("as_pta", 1, SEEDS, "chain", "single", 60_000, False),
        ]
    ],
    "untuned": [
        [
            (f"{name}: stock PTMCMCSampler", 1, SEEDS[:1], "chain", name, steps, True),
            (f"{name}: pooled", 1, SEEDS[:1], "ours", name),
        ]
        for name, steps in (
            ("free-white", 40_000),
            ("19000-toas", 40_000),
            ("300-frequencies", 20_000),
            ("free-spectrum", 100_000),
        )
    ],
    "ppta": [
        [
            *[(f"{name}: stock PTMCMCSampler", 1, SEEDS[:1], "chain", name, 30_000, True)] * is_small,
            (f"{name}: pooled", 2, SEEDS[:1], "ours", name),
        ]
        for name, is_small in (
            ("ppta-J1902-5105", True),
            ("ppta-J0030+0451", True),
            ("ppta-J1446-4701", False),
            ("ppta-J1939+2134", False),
            ("ppta-J1643-1224", False),
        )
    ],
    "white": [[("array-white", 2, SEEDS[:1], "ours", "array-white")]],
    "array-baseline": [[("stock PTMCMCSampler, array-curn", 1, SEEDS[:1], "chain", "array-curn", 30_000, True)]],
    "array": [[(name, 2, SEEDS, "ours", name) for name in ("array-curn", "array-hd")]],
    "spectrum": [[("array-free-spectrum", 2, SEEDS[:1], "ours", "array-free-spectrum")]],
    "reweight": [
        [
            (f"{old} to {new}: {how}", 2, SEEDS[:1], "changed", old, new, how == "reweight")
            for how in ("afresh", "reweight")
        ]
        for old, new in (
            ("array-curn", "array-hd"),
            ("array-curn", "bivariate"),
            ("array-curn", "fixed"),
            ("array", "bivariate"),
        )
    ],
    "scaling": [[(f"{count} simulated pulsars", 2, SEEDS[:1], "simulated", count) for count in (25, 100, 250)]],
}


def measure(cores, seed, function, *arguments):
    """Work done, seconds and peak memory in GB of one job with its workers."""
    environment = {key: value for key, value in os.environ.items() if not key.startswith("OPENBLAS_")}
    with tempfile.TemporaryDirectory() as cache:
        environment |= {"OMP_NUM_THREADS": str(cores), "NUMBA_CACHE_DIR": cache}
        job = json.dumps([cores, function, seed, *arguments])
        command, peak = [sys.executable, "-m", "benchmarks.run", "--job", job], 0
        with psutil.Popen(command, env=environment, text=True, stdout=subprocess.PIPE) as process:
            while process.poll() is None:
                with contextlib.suppress(psutil.NoSuchProcess):
                    peak = max(peak, sum(each.memory_info().rss for each in [process, *process.children(True)]))
                time.sleep(0.1)
            if process.returncode:
                raise subprocess.CalledProcessError(process.returncode, command)
            *remarks, last = process.stdout.read().splitlines()
    for remark in remarks:
        print("   ", remark)
    return *json.loads(last), peak / 1e9


def run_job(cores, function, *arguments):
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:cores])
    logging.disable(logging.WARNING)
    from . import jobs

    print(json.dumps(getattr(jobs, function)(*arguments)))


def main(groups):
    for group in groups or GROUPS:
        for jobs in GROUPS[group]:
            baseline = None
            for label, cores, seeds, *job in jobs:
                runs = [measure(cores, seed, *job) for seed in seeds]
                rate = statistics.median(work / seconds / cores for work, seconds, _ in runs)
                work, seconds, memory = map(statistics.median, zip(*runs, strict=True))
                baseline = baseline or rate
                print(
                    f"{label:42} {work:7.0f} in {seconds:7.2f} s on {cores}: "
                    f"{rate:9.4g} /s/core {rate / baseline:7.1f}x {memory:5.2f} GB",
                    flush=True,
                )


if __name__ == "__main__":
    if sys.argv[1:2] == ["--job"]:
        run_job(*json.loads(sys.argv[2]))
    else:
        main(sys.argv[1:])

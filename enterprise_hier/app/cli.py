"""The `enterprise-hier` command. Each subcommand imports what it needs, so that --help is instant."""

import argparse
import logging
import shlex
import signal
import sys
from collections.abc import Sequence
from importlib.metadata import version
from importlib.resources import files
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..errors import InputError, SamplingError
from .datasets import DATA_SETS, fetch
from .outputs import UnfinishedRun, check_replaceable_report

if TYPE_CHECKING:
    from ..results.result import Result

FAILED, BAD_INPUT = 1, 2


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    arguments = _parser().parse_args(words)
    arguments.command_line = shlex.join(["enterprise-hier", *words])
    # Enterprise warns on import about optional packages, and leaving through an exception stops our workers.
    logging.getLogger("enterprise").setLevel(logging.ERROR)
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        arguments.action(arguments)
    except InputError as error:
        print(f"error: {error}", file=sys.stderr)
        return BAD_INPUT
    except (SamplingError, UnfinishedRun, OSError, MemoryError) as error:
        print(f"failed: {error}", file=sys.stderr)
        return FAILED
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    return 0


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="enterprise-hier",
        description="Hierarchical noise inference for pulsar timing arrays.",
        epilog="Exit codes: 0 done, 1 the run failed, 2 bad input, 128 + N stopped by signal N.",
    )
    parser.add_argument("--version", action="version", version=version("enterprise-hier"))
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(action: Any) -> argparse.ArgumentParser:
        own = commands.add_parser(action.__name__.lstrip("_"), help=action.__doc__, description=action.__doc__)
        own.set_defaults(action=action)
        return own

    command(_init).add_argument("config", nargs="?", type=Path, help="the file to create; by default, standard output")
    command(_check).add_argument("config", type=Path)
    noise, run = command(_noise), command(_run)
    for sampling, outputs in ((noise, "array.toml, each pulsar's result"), (run, "result.nc")):
        sampling.add_argument("config", type=Path)
        sampling.add_argument("--out", type=Path, required=True, metavar="DIR", help=f"for {outputs} and report.html")
        sampling.add_argument("--overwrite", action="store_true", help="replace a finished result")
        sampling.add_argument("--quiet", action="store_true", help="show no progress and no summary")
        sampling.add_argument("--seed", type=int)
        sampling.add_argument("--workers", type=int, help="local processes; by default, all cores")
        sampling.add_argument("--scheduler", metavar="ADDRESS", help="a Dask scheduler")
        sampling.add_argument("--mpi", action="store_const", const=True, help="use mpirun's other ranks as workers")
    noise.add_argument("--threshold", type=float, metavar="LN_B", help="the ln B that an optional signal must reach")
    run.add_argument("--device", help="cpu or cuda")
    result_help = "a result file, a run's folder or a PTMCMCSampler folder"
    summary = command(_summary)
    summary.add_argument("result", type=Path, help=result_help)
    summary.add_argument("--format", help="print a table for a paper instead: latex, csv or markdown")
    compare = command(_compare)
    compare.add_argument("results", type=Path, nargs="+", help=result_help)
    compare.add_argument("--plot", type=Path, metavar="FILE", help="write the overlaid posteriors")
    report = command(_report)
    report.add_argument("result", type=Path, help=result_help)
    report.add_argument("--out", type=Path, metavar="FILE", help="by default, report.html beside the result")
    report.add_argument("--figures", type=Path, metavar="DIR", help="also write each figure there, as a PDF")
    download = command(_fetch)
    download.add_argument("dataset", choices=DATA_SETS)
    download.add_argument("--to", type=Path, metavar="DIR", help="by default, the user's cache folder")
    download.add_argument("--url", help="a mirror that holds the same files")
    return parser


def _init(arguments: argparse.Namespace) -> None:
    """Write a commented config to start from."""
    text = (files(__package__) / "templates" / "config.toml").read_text(encoding="utf-8")
    if arguments.config is None:
        print(text, end="")
    elif arguments.config.exists():
        raise InputError(f"{arguments.config} already exists.")
    else:
        arguments.config.parent.mkdir(parents=True, exist_ok=True)
        arguments.config.write_text(text, encoding="utf-8")


def _check(arguments: argparse.Namespace) -> None:
    """Validate a config, and list its parameters and each pulsar's path, without sampling."""
    from .checking import check
    from .noise.command import check_candidates
    from .plan import Plan

    plan = Plan.read(arguments.config)
    print(check_candidates(plan) if plan.open_keys else check(plan))


def _noise(arguments: argparse.Namespace) -> None:
    """Choose and fit each pulsar's noise model, and write the array's config. If stopped, the same command goes on."""
    from .noise.command import noise
    from .plan import Plan

    changes = {key: getattr(arguments, key) for key in ("threshold", "seed", "workers", "scheduler", "mpi")}
    plan = Plan.read(arguments.config, **changes)
    noise(plan, arguments.out, arguments.command_line, arguments.overwrite, not arguments.quiet)


def _run(arguments: argparse.Namespace) -> None:
    """Sample a config's model. If it is stopped, the same command goes on."""
    from .pipeline import run
    from .plan import Plan

    plan = Plan.read(
        arguments.config, **{key: getattr(arguments, key) for key in ("seed", "workers", "scheduler", "mpi", "device")}
    )
    result = run(plan, arguments.out, arguments.command_line, arguments.overwrite, not arguments.quiet)
    if result and not arguments.quiet:
        print(result.summary())


def _summary(arguments: argparse.Namespace) -> None:
    """Print a result's posterior and evidence."""
    result = _load(arguments.result)
    print(result.table(arguments.format) if arguments.format else result.summary())


def _compare(arguments: argparse.Namespace) -> None:
    """Set results side by side, against the first."""
    from ..analyses.comparison import compare

    comparison = compare({str(path): _load(path) for path in arguments.results})
    print(comparison.summary())
    if arguments.plot:
        comparison.plot(path=arguments.plot)


def _report(arguments: argparse.Namespace) -> None:
    """Write a result's HTML report."""
    from .report import write_report

    folder = arguments.result if arguments.result.is_dir() else arguments.result.parent
    path = arguments.out or folder / "report.html"
    if path.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"The report's name must end in .html, which {path} does not.")
    check_replaceable_report(path)
    if arguments.figures and (arguments.figures.is_file() or any(arguments.figures.glob("*.pdf"))):
        raise InputError(f"--figures needs a folder with no PDF in it, which {arguments.figures} is not.")
    write_report(_load(arguments.result), path, arguments.figures)
    print(path)


def _fetch(arguments: argparse.Namespace) -> None:
    """Download a public data set, check it, and print its folder."""
    print(fetch(DATA_SETS[arguments.dataset], arguments.to, arguments.url))


def _load(path: Path) -> "Result":
    from ..results.result import Result

    if (path / "pars.txt").exists() and not (path / "result.nc").exists():
        return Result.load_chain(path)
    file = path / "result.nc" if path.is_dir() else path
    if not file.is_file():
        raise InputError(f"There is no result at {file}.")
    return Result.load(file)

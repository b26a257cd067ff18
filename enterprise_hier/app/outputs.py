"""A run's folder: what lies where, and how a new result takes an old one's place."""

import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from ..errors import InputError
from ..support.files import remove_partials, replacing

RESULT, REPORT, FLOWS = "result.nc", "report.html", "flows.npz"
# The head of each of our reports holds one of these.
REPORT_MARKS = (b'<meta name="generator" content="enterprise-hier', b"<title>Hierarchical noise analysis</title>")
HEAD_BYTES = 4096


class UnfinishedRun(RuntimeError):
    """A step after the sampling failed. The posterior is saved, and the same command goes on from it."""


@dataclass(frozen=True)
class RunFolder:
    """`--out`. A run is finished once its report stands beside its result."""

    path: Path

    @property
    def checkpoint(self) -> Path:
        """Holds `main` and `fixed`, the two samplings' checkpoints; `flows`; and `new`."""
        return self.path / "checkpoint"

    @property
    def new(self) -> Path:
        """Where the outputs wait until all are written, so that a failure leaves an earlier run's whole."""
        return self.checkpoint / "new"

    @property
    def has_result(self) -> bool:
        return (self.path / RESULT).exists()

    @property
    def is_unfinished(self) -> bool:
        return self.has_result and not (self.path / REPORT).exists() and (self.checkpoint / "main").exists()

    def check_free(self, overwrite: bool) -> None:
        """Refuse to go on if that would replace a finished result, or a file that no run wrote."""
        for folder in (self.path, self.checkpoint, self.new):
            if folder.exists() and not folder.is_dir():
                raise InputError(f"{folder} is a file, where a run needs a folder. Choose another --out.")
        for name in (RESULT, REPORT):
            if (self.path / name).is_dir():
                raise InputError(f"{self.path / name} is a folder, where a run writes a file. Choose another --out.")
        check_replaceable_report(self.path / REPORT)
        if self.has_result and not self.is_unfinished and not overwrite:
            raise self.taken(RESULT, "is a finished result")
        if (self.path / REPORT).exists() and not overwrite:
            raise self.taken(REPORT, "is an earlier run's report")

    def taken(self, name: str, what_it_is: str) -> InputError:
        return InputError(f"{self.path / name} {what_it_is}. Pass --overwrite to replace it, or choose another folder.")

    def publish(self, names: list[str]) -> None:
        """Move the outputs from `new` into place, the report last: it must never stand beside another result."""
        with ExitStack() as copies:
            # Each takes its place as the block ends, in the reverse order; `new` may be on another disk.
            for name in sorted(names, key=lambda name: name != REPORT):
                shutil.copyfile(self.new / name, copies.enter_context(replacing(self.path / name)))
            (self.path / REPORT).resolve().unlink(missing_ok=True)
        for name in names:
            (self.new / name).unlink()

    def tidy(self, made: list[Path]) -> None:
        """Delete the files that a run `made`, what killed runs left of them, and our folders if that empties them."""
        for path in made:
            path.unlink(missing_ok=True)
        for path in [*made, *(folder / name for folder in (self.path, self.new) for name in (RESULT, REPORT, FLOWS))]:
            remove_partials(path)
        for folder in [*(path.parent for path in made), self.new, self.checkpoint]:
            with suppress(OSError):
                folder.rmdir()


def check_replaceable_report(path: Path) -> None:
    if not path.is_file():
        return
    with path.open("rb") as file:
        head = file.read(HEAD_BYTES)
    if head and not any(mark in head for mark in REPORT_MARKS):
        raise InputError(f"{path} is no report of enterprise-hier, so it is not replaced. Move it, or set --out.")


@contextmanager
def after_sampling(step: str, saved: Path) -> Iterator[None]:
    """Turn any failure of the `step` into a word on where the posterior is, and how to go on."""
    try:
        yield
    except Exception as error:  # Whatever went wrong, the user must learn that the sampling is not lost.
        raise UnfinishedRun(
            f"{step} failed ({type(error).__name__}: {error}). "
            f"The posterior is saved in {saved}, and the same command finishes the job."
        ) from error

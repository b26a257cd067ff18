"""The folder of `enterprise-hier noise`: what lies where, and what may be replaced."""

import json
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

from ...errors import InputError
from ...support.arrays import digest
from ...support.files import remove_partials, replacing
from ..outputs import REPORT, RESULT, check_replaceable_report
from .pulsar import Fitted
from .records import FORMAT_VERSION, PulsarRecord

ARRAY, MEDIANS, BEST, MODELS, CANDIDATES = "array.toml", "medians.json", "best.json", "models.csv", "candidates.csv"
RECORD, FIGURE = "evidences.json", "fit.png"
OUTPUTS = (ARRAY, MEDIANS, BEST, MODELS, CANDIDATES, REPORT)


@dataclass(frozen=True)
class NoiseFolder:
    """`--out`. A pulsar is finished once its record is there, and the whole once the `marker` is gone.

    The marker lists hashes of the outputs that the same command may replace, so that a user's edit is not lost.
    """

    path: Path

    @property
    def marker(self) -> Path:
        return self.path / ".unfinished"

    def of(self, pulsar: str) -> Path:
        """A pulsar's own folder. Its name is a user's text, which must not lead anywhere else."""
        return self.path / "pulsars" / quote(pulsar, safe="+").replace(".", "%2E")

    def check_free(self, config: Path, overwrite: bool) -> None:
        for folder in (self.path, self.path / "pulsars"):
            if folder.exists() and not folder.is_dir():
                raise InputError(f"{folder} is a file, where a folder is needed. Choose another --out.")
        if (self.path / RESULT).exists():
            raise InputError(f"{self.path} holds the result of `enterprise-hier run`. Choose another --out.")
        if config == (self.path / ARRAY).resolve():
            raise InputError(f"{config} would be replaced by the array's config. Choose another --out.")
        check_replaceable_report(self.path / REPORT)
        replaceable = self.marker.read_text(errors="replace").split() if self.marker.is_file() else None
        for path in (self.path / name for name in OUTPUTS):
            if path.is_dir():
                raise InputError(f"{path} is a folder, where a file is to be written. Choose another --out.")
            if path.exists() and not (overwrite or digest(path.read_bytes()) in (replaceable or ())):
                state = "exists" if replaceable is None else "has been edited"
                raise InputError(f"{path} {state}. Pass --overwrite to replace it, or choose another folder.")

    def begin(self) -> None:
        """Mark the run as unfinished, once `check_free` has allowed what is there to be replaced."""
        present = [self.path / name for name in OUTPUTS if (self.path / name).exists()]
        write(self.marker, "".join(f"{digest(path.read_bytes())}\n" for path in present))

    def publish(self, name: str, text: str) -> None:
        """Write one of the `OUTPUTS`. Its hash goes first, so that a kill between the two does no harm."""
        contents = text.encode("utf-8", "replace")
        with self.marker.open("a") as marker:
            marker.write(f"{digest(contents)}\n")
        write(self.path / name, contents)

    def record(self, pulsar: str) -> PulsarRecord | None:
        """None if it is absent or damaged, or has lost its result, so that the pulsar is fitted again."""
        try:
            plain = json.loads((self.of(pulsar) / RECORD).read_bytes())
            record = PulsarRecord.from_dict(plain) if plain["format_version"] <= FORMAT_VERSION else None
            needs_result = record is not None and record.candidates[record.chosen].parameters
        except (OSError, ValueError, LookupError, TypeError):
            return None
        if record is None:
            raise InputError(f"{self.of(pulsar) / RECORD} was written by a later release. Choose another --out.")
        return None if needs_result and not (self.of(pulsar) / RESULT).exists() else record

    def figure(self, pulsar: str) -> bytes | None:
        path = self.of(pulsar) / FIGURE
        return path.read_bytes() if path.is_file() else None

    def keep(self, fitted: Fitted) -> None:
        """The record goes first and comes last, so that it never stands beside another fit's files."""
        own = self.of(fitted.record.pulsar)
        for name in (RECORD, RESULT, FIGURE):
            (own / name).unlink(missing_ok=True)
            remove_partials(own / name)
        if fitted.result:
            fitted.result.save(own / RESULT)
        if fitted.figure:
            write(own / FIGURE, fitted.figure)
        write(own / RECORD, json.dumps(fitted.record.to_dict(), indent=1))


def write(path: Path, contents: str | bytes) -> None:
    remove_partials(path)
    with replacing(path) as partial:
        partial.write_bytes(contents.encode("utf-8", "replace") if isinstance(contents, str) else contents)

"""Writing a file so that it is either whole or absent, and keeping a folder to one run."""

import errno
import glob
import os
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, SoftFileLease, Timeout

from ..errors import InputError

PathLike = str | os.PathLike[str]

# A lease that has not been renewed for this long is a dead run's. On its own host, that is known at once.
LEASE_SECONDS = 30.0
# How file systems say that they have no `flock`: Lustre, NFS with no lock daemon, and others (524 is Linux's ENOTSUPP).
NO_FLOCK = {errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP, errno.ENOTSUP, errno.EINVAL, 524}


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """A temporary file that takes `path`'s place once the block has finished and it is on disk."""
    target = Path(os.path.realpath(path))
    target.parent.mkdir(parents=True, exist_ok=True)
    partial = target.with_name(f".{target.name}.{uuid.uuid4().hex[:8]}.partial")
    try:
        yield partial
        with partial.open("rb+") as written:
            os.fsync(written.fileno())
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)


def remove_partials(path: Path) -> None:
    """Delete what `replacing(path)` left behind in killed runs. No live run may be writing there."""
    for partial in path.parent.glob(f".{glob.escape(path.name)}.{'[0-9a-f]' * 8}.partial"):
        partial.unlink()


@dataclass(frozen=True)
class Claim:
    """A run's hold on a folder."""

    folder: Path
    lease: SoftFileLease

    def confirm(self) -> None:
        """Raise if another run took the folder over, as it may while this one is suspended."""
        if self.lease.compromise:
            raise OSError(f"Another run took over {self.folder} while this one stood still.")


@contextmanager
def exclusive(folder: Path) -> Iterator[Claim]:
    """Keep other runs out of `folder`, until the block ends or this process is killed.

    Two locks do it. The system's `flock` is instant and holds while a run is suspended, but cluster
    file systems may lack it, or confine it to one host. The lease works on any file system.
    """
    folder.mkdir(parents=True, exist_ok=True)
    lock = FileLock(folder / ".lock", fallback_to_soft=False)
    lease = SoftFileLease(folder / ".lease", lease_duration=LEASE_SECONDS, heartbeat_interval=LEASE_SECONDS / 15)
    with ExitStack() as held:
        try:
            if _has_flock(lock):
                held.callback(lock.release)
            _await_lease(lease)
            held.callback(lease.release)
        except Timeout:
            raise InputError(f"Another run is using {folder}. Wait for it, or choose another folder.") from None
        yield Claim(folder, lease)


def _has_flock(lock: FileLock) -> bool:
    """Take the system's lock; False where the file system has none."""
    try:
        lock.acquire(timeout=0)
    except OSError as error:
        if error.errno not in NO_FLOCK:
            raise
        return False
    return True


def _await_lease(lease: SoftFileLease) -> None:
    """Wait for a killed run's lease to lapse. A renewal shows a live run, and raises `Timeout` at once."""
    renewals = set()

    def is_renewed() -> bool:
        with suppress(FileNotFoundError):
            renewals.add(Path(lease.lock_file).stat().st_mtime_ns)
        return len(renewals) > 1

    lease.acquire(timeout=2 * LEASE_SECONDS, cancel_check=is_renewed)

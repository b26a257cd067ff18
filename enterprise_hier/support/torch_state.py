"""Using torch without changing the user's settings."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch


@contextmanager
def private_torch(seed: int | None = None) -> Iterator[None]:
    """One thread, single precision, gradients on and a random state of our own; all restored afterwards.

    Our networks are so small that more threads only slow them, and change their rounding.
    """
    threads, dtype = torch.get_num_threads(), torch.get_default_dtype()
    with torch.random.fork_rng(devices=[]), torch.enable_grad():
        torch.set_num_threads(1)
        torch.set_default_dtype(torch.float32)
        if seed is not None:
            torch.default_generator.manual_seed(seed)
        try:
            yield
        finally:
            torch.set_num_threads(threads)
            torch.set_default_dtype(dtype)

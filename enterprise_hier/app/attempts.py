"""Steps whose failure costs only their own part of the report."""

from collections.abc import Callable
from typing import TypeVar

from ..errors import InputError, SamplingError

Output = TypeVar("Output")


class Attempts:
    """Calling it runs one step. `failures` has the reason for each that failed, by its title."""

    def __init__(self) -> None:
        self.failures: dict[str, str] = {}

    def __call__(self, title: str, step: Callable[[], Output]) -> Output | None:
        try:
            return step()
        except (InputError, SamplingError) as error:
            self.failures[title] = str(error)
        except Exception as error:  # Whatever it is, the rest of the page is still worth having.
            self.failures[title] = f"{type(error).__name__}: {error}"
        return None

"""Whether two results or models are of the same data."""

from ..errors import InputError
from ..results.description import Description

# Rounding moves ln of a timing model's volume by far less than this, and ln Z moves by as much as it does.
VOLUME_TOLERANCE = 1e-3


def require_same_data(first: Description, second: Description) -> None:
    if not first.data or not second.data:
        raise InputError(
            "A result read from another program's chain does not record its data, so it cannot be checked."
        )
    if odd := sorted(first.data.keys() ^ second.data.keys()):
        raise InputError(f"The data differ: only one side has {', '.join(odd[:5])}.")
    if odd := [pulsar for pulsar, facts in first.data.items() if facts.residuals != second.data[pulsar].residuals]:
        raise InputError(f"The data differ: {', '.join(odd[:5])} has other residuals.")


def require_comparable_evidences(first: Description, second: Description) -> None:
    """A timing model's prior is improper, so its constant cancels only between models that have the same one."""
    require_same_data(first, second)
    for pulsar, ours in first.data.items():
        theirs = second.data[pulsar]
        if ours.timing_columns != theirs.timing_columns or not _same_timing_space(pulsar, first, second):
            fault = "has other columns"
        elif abs(ours.timing_log_volume - theirs.timing_log_volume) > VOLUME_TOLERANCE:
            fault = "is normalised differently (use_svd or normed)"
        else:
            continue
        raise InputError(
            f"The timing model of {pulsar} {fault} in the two models, which shifts ln Z by an arbitrary amount. "
            "Build both with the same timing model."
        )


def _same_timing_space(pulsar: str, first: Description, second: Description) -> bool:
    """Files of format version 1 recorded only its size and volume."""
    if first.fingerprints is None or second.fingerprints is None:
        return True
    return first.fingerprints.timing[pulsar].matches(second.fingerprints.timing[pulsar])

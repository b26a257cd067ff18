"""The two operations that take nearly all the time, on a CPU or on a torch device."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.linalg import solve_triangular
from scipy.linalg.lapack import dpotrf

from ..errors import InputError
from ..support.arrays import Array, Index, chunks

# Values held on a torch device at once.
DEVICE_VALUES = 2**26
# Up to this size, and from this many, matrices are fastest side by side.
MAX_LANE_SIZE, LEAST_LANE_BATCH = 40, 256
# Beyond this size the matrix outgrows the cache, and LAPACK's blocks beat our tiles.
MAX_TILED_SIZE = 600


def eliminate(
    matrices: Array, rows: Index, variances: Array, variance_rows: Index, device: str = "cpu"
) -> tuple[Array, Array]:
    """Integrate out the first k columns of a batch of Gram matrices.

    Entry b pairs G = matrices[rows[b]], split after k columns into [[A, B], [Bᵀ, C]], with the k
    prior variances φ = variances[variance_rows[b]]. Only upper triangles are read.

    Returns
    -------
    log_det : shape (batch,)
        ln det(1 + φA); NaN where rounding left A + 1/φ indefinite.
    rest : shape (batch, n - k, n - k)
        The Schur complement C - Bᵀ(A + 1/φ)⁻¹B.
    """
    kept = matrices.shape[1] - variances.shape[1]
    log_det, rest = np.empty(len(rows)), np.empty((len(rows), kept, kept))
    arrays: Any = [np.ascontiguousarray(array) for array in (matrices, rows, variances, variance_rows)]
    if device != "cpu":
        _eliminate_torch(arrays, log_det, rest, torch_device(device))
    elif matrices.shape[1] <= MAX_LANE_SIZE and len(rows) >= LEAST_LANE_BATCH:
        from .lanes import eliminate_in_lanes

        eliminate_in_lanes(arrays[0], arrays[1], arrays[2], arrays[3], log_det, rest)
    elif matrices.shape[1] > MAX_TILED_SIZE and variances.shape[1]:
        for b, (row, variance_row) in enumerate(zip(rows, variance_rows, strict=True)):
            log_det[b], rest[b] = _eliminate_lapack(matrices[row], variances[variance_row])
    else:
        from .cholesky import eliminate_tiled

        eliminate_tiled(arrays[0], arrays[1], arrays[2], arrays[3], log_det, rest)
    return log_det, rest


def mirrored(matrices: Array) -> Array:
    """`matrices` (batch, n, n), with each upper triangle copied to the lower in place."""
    from .cholesky import mirror

    mirror(matrices)
    return matrices


def sum_and_pick(
    natural: Array, statistics: Array, dense: Sequence[Array], quantiles: Array, device: str = "cpu"
) -> tuple[Array, Index]:
    """For each row of exp(natural @ statistics.T + sum(dense)): ln of its sum, and its columns at `quantiles`."""
    if device != "cpu":
        return _sum_and_pick_torch([natural, statistics, quantiles, *dense], torch_device(device))
    from .picking import pick_rows

    table = natural @ statistics.T
    for extra in dense:
        table += extra
    top = np.maximum(table.max(axis=1, keepdims=True), -1e300)
    table -= top
    # Single precision is ample for the terms of a Monte Carlo sum, and several times faster.
    weights = np.exp(np.maximum(table, -80, dtype=np.float32))
    sums, picked = weights.sum(axis=1, keepdims=True).astype(float), np.empty(quantiles.shape, dtype=np.intp)
    pick_rows(weights, quantiles * sums * (1 - 1e-6), picked)
    return (np.log(sums) + top)[:, 0], picked


def torch_device(device: str) -> Any:
    """The torch device for "cuda", "cuda:N" or "torch" (torch's own CPU kernels)."""
    import torch

    if device == "torch":
        return torch.device("cpu")
    kind, _, number = str(device).partition(":")
    if kind != "cuda" or not (number or "0").isdigit():
        raise InputError(f"Unknown device {device!r}: use 'cpu', 'cuda', 'cuda:N' or 'torch'.")
    if int(number or 0) >= torch.cuda.device_count():
        raise InputError(f"device={device!r}, but torch sees {torch.cuda.device_count()} GPUs. Use device='cpu'.")
    return torch.device(device)


def _eliminate_lapack(matrix: Array, variances: Array) -> tuple[float, Array]:
    count = len(variances)
    inner, corner = matrix[:count, :count].copy(), np.triu(matrix[count:, count:])
    inner.flat[:: count + 1] += 1 / variances
    # LAPACK's order is the transpose of ours, so its lower triangle is our upper.
    factor, failed = dpotrf(inner.T, lower=True, clean=False, overwrite_a=True)
    if failed:
        return np.nan, np.full_like(corner, np.nan)
    solved = solve_triangular(factor, matrix[:count, count:], lower=True, check_finite=False)
    return np.log(factor.diagonal() ** 2 * variances).sum(), corner + np.triu(corner, 1).T - solved.T @ solved


def _eliminate_torch(arrays: Sequence[Any], log_det: Array, rest: Array, device: Any) -> None:
    import torch

    matrices, rows, variances, variance_rows = (torch.as_tensor(array, device=device) for array in arrays)
    count = variances.shape[1]
    for part in chunks(len(rows), DEVICE_VALUES // matrices.shape[1] ** 2):
        gram, phi = matrices[rows[part]], variances[variance_rows[part]]
        gram = gram.triu() + gram.triu(1).mT
        factor, failed = torch.linalg.cholesky_ex(gram[:, :count, :count] + torch.diag_embed(1 / phi))
        solved = torch.linalg.solve_triangular(factor, gram[:, :count, count:], upper=False)
        total = (factor.diagonal(dim1=1, dim2=2) ** 2 * phi).log().sum(dim=1)
        log_det[part] = total.masked_fill(failed != 0, torch.nan).cpu().numpy()
        rest[part] = (gram[:, count:, count:] - solved.mT @ solved).cpu().numpy()


def _sum_and_pick_torch(arrays: Sequence[Array], device: Any) -> tuple[Array, Index]:
    import torch

    natural, statistics, quantiles, *dense = (torch.as_tensor(array, device=device) for array in arrays)
    table = sum(dense, natural @ statistics.T)
    top = table.amax(dim=1, keepdim=True).clamp(min=-1e300)
    sums = (table - top).exp().cumsum(dim=1)
    picked = torch.searchsorted(sums, quantiles * sums[:, -1:], right=True).clamp(max=len(statistics) - 1)
    return (sums[:, -1].log() + top[:, 0]).cpu().numpy(), picked.cpu().numpy()

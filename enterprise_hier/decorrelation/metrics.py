"""How much of one variable's variance another explains (the paper's equations 8 to 10)."""

import numpy as np
from scipy.stats import rankdata

from ..support.arrays import Array, Index

FOLDS = 4
CENTRES = 24
RIDGES = (1e-2, 1.0, 1e2, 1e4)


def explained_variance(targets: Array, predictors: Array, groups: Index) -> Array:
    """R² of each target on each predictor alone, shape (targets, predictors), on held-out draws.

    E[target | predictor] is a kernel ridge regression: a Gaussian kernel on the predictor's rank, in
    the Nyström approximation, plus a linear term. Draws of one group (copies of one point) are held
    out together.
    """
    centred = targets - targets.mean(axis=0)
    total, fold = (centred**2).sum(axis=0), groups % FOLDS
    centres = np.linspace(0, 1, CENTRES)
    values, vectors = np.linalg.eigh(_kernel(centres, centres))
    whiten = vectors[:, values > 1e-8] / np.sqrt(values[values > 1e-8])
    scores = np.empty((targets.shape[1], predictors.shape[1]))
    for j, predictor in enumerate(predictors.T):
        standard = (predictor - predictor.mean()) / (predictor.std() or 1.0)
        features = np.column_stack([_kernel(rankdata(predictor) / len(predictor), centres) @ whiten, standard])
        grams = np.array([features[fold == k].T @ features[fold == k] for k in range(FOLDS)])
        crosses = np.array([features[fold == k].T @ centred[fold == k] for k in range(FOLDS)])
        gains = []
        for ridge in RIDGES:
            fits = np.linalg.solve(
                grams.sum(axis=0) - grams + ridge * np.eye(grams.shape[1]), crosses.sum(axis=0) - crosses
            )
            gains.append((fits * (2 * crosses - grams @ fits)).sum(axis=(0, 1)))
        scores[:, j] = np.max(gains, axis=0) / np.maximum(total, 1e-300)
    return np.clip(scores, 0, 1)


def _kernel(x: Array, centres: Array) -> Array:
    return np.exp(-0.5 * ((x[:, None] - centres) / 0.08) ** 2)

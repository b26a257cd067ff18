"""Draws of every signal's delay, given the data and a point of the parameters."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from ...errors import InputError
from ...likelihood.conditional import Triangle
from ...support.arrays import Array
from .bundles import Bundle, NoCovariance
from .caches import common_groups, private_copy, subset
from .limits import check_joint_columns
from .noise_terms import Latest, NoiseTerms, Values
from .pinning import global_state_kept
from .source import Source, has_stock_likelihood

Roots = Mapping[Bundle, sparse.csr_array]


class Draw(NamedTuple):
    """One pulsar's delays by name; W times what they leave of its residuals, ECORR included; and W times ones."""

    delays: dict[str, Array]
    whitened: Array
    weights: Array


class Realisations(NamedTuple):
    """One pulsar's data; its `delays`, shape (points, TOAs); the `first` draw; and which are timing model or ECORR."""

    toas: Array
    frequencies: Array
    errors: Array
    residuals: Array
    delays: dict[str, Array]
    first: Draw
    nuisances: tuple[str, ...]


def islands(source: Source) -> list[list[str]]:
    """The pulsars that must be drawn together: all that are correlated, and each of the others alone."""
    if not has_stock_likelihood(source.pta):
        raise InputError("The PTA has a custom likelihood, so its signals do not say how the residuals come about.")
    joined = {signal.psrname for group in common_groups(source.pta) for signal in group}
    together = [name for name in source.pulsars if name in joined]
    return [together] * bool(together) + [[name] for name in source.pulsars if name not in joined]


def draw_island(
    source: Source, island: Sequence[str], wanted: Collection[str], x: Array, rng: np.random.Generator
) -> dict[str, Realisations]:
    """One joint draw at each of the points `x`, shape (points, names), for the `wanted` pulsars of an island."""
    pta = private_copy(subset(source.pta, [c for c in source.pta._signalcollections if c.psrname in island]))
    points = [source.arguments(row) for row in x]
    with global_state_kept():
        pulsars = [NoiseTerms(collection, points[0]) for collection in pta._signalcollections]
        owners = {signal: terms for terms in pulsars for signal in terms.processes}
        groups = common_groups(pta)
        correlated = {signal for group in groups for signal in group}
        groups += [[signal] for signal in owners if signal not in correlated]
        bundles = [Bundle([group], owners) for group in groups]
        while True:
            try:
                return _draw_all(pulsars, bundles, wanted, points, rng)
            except NoCovariance as fault:
                bundles = fault.args[0].merged(bundles)


class _Pulsar:
    """One pulsar's columns: the flat ones, then those of its `own` bundles, and last those of the `common` ones."""

    def __init__(self, terms: NoiseTerms, bundles: Sequence[Bundle]) -> None:
        self.terms = terms
        self.own = [bundle for bundle in bundles if list(bundle.spans) == [terms]]
        self.common = [bundle for bundle in bundles if terms in bundle.spans and bundle not in self.own]
        self._products = Latest(terms.column_names, self._whitened_products)

    def condition(self, values: Values, roots: Roots) -> tuple[Triangle, sparse.csr_array]:
        """The posterior of x without the common bundles' prior, and the matrix that turns x into coefficients."""
        whitening, products = self.terms.whitening(values), self._products(values)
        data = self.terms.residuals - sum(self.terms.delays(values).values())
        solved = whitening.solve(data)
        projections = np.concatenate([solved @ basis for basis in self._bases(values)])
        own_count, common_widths = sum(bundle.size for bundle in self.own), self.common_widths(roots)
        flat_count = len(projections) - own_count - len(common_widths)
        # Flat columns have no size of their own, so they are given one that is never too loud.
        flat_widths = products.diagonal()[:flat_count] ** -0.5
        blocks = [_diagonal(flat_widths), *(roots[bundle] for bundle in self.own), _diagonal(common_widths)]
        scale = sparse.block_diag(blocks, format="csr")
        triangle = Triangle.of(
            scale.T @ (scale.T @ products).T,
            scale.T @ projections,
            np.repeat([0.0, 1.0, 0.0], [flat_count, own_count, len(common_widths)]),
            lambda: whitening(np.column_stack([np.hstack(self._bases(values)) @ scale, data])),
        )
        return triangle, scale

    def common_widths(self, roots: Roots) -> Array:
        """The prior's standard deviation of each common coefficient."""
        variances = [roots[bundle][bundle.spans[self.terms]].power(2).sum(axis=1) for bundle in self.common]
        return np.sqrt(np.concatenate([np.empty(0), *variances]))

    def realise(self, values: Values, coefficients: Array, rng: np.random.Generator) -> Draw:
        terms, bases = self.terms, self._bases(values)
        flat, *parts = np.split(coefficients, np.cumsum([basis.shape[1] for basis in bases[:-1]], dtype=np.intp))
        delays = terms.delays(values)
        labels = dict(terms.labels)
        for signal, share in terms.flat_bases(values).items():
            delays[signal] += share @ flat
        for bundle, basis, part in zip([*self.own, *self.common], bases[1:], parts, strict=True):
            first, *others = signals = sorted(bundle.signals(terms), key=list(terms.labels).index)
            labels[first] = "+".join(labels[signal] for signal in signals)
            delays[first] += basis @ part + sum(delays.pop(signal) for signal in others)
        whitening, noise = terms.whitening(values), terms.residuals - sum(delays.values())
        epochs = whitening.drawn_epochs(noise, rng)
        for signal in terms.ecorrs:
            jitter = terms.jitter(signal, values)
            own, epochs = np.split(epochs, [jitter.shape[1]])
            delays[signal] += jitter @ own
        named = {labels[signal]: delay for signal, delay in delays.items()}
        return Draw(named, whitening(noise), whitening(np.ones(len(noise))))

    def _bases(self, values: Values) -> list[Array]:
        flat = list(self.terms.flat_bases(values).values()) or [np.empty((len(self.terms.residuals), 0))]
        return [sum(flat[1:], flat[0]), *(bundle.basis(self.terms, values) for bundle in [*self.own, *self.common])]

    def _whitened_products(self, values: Values) -> Array:
        columns = self.terms.whitening(values)(np.hstack(self._bases(values)))
        return columns.T @ columns


def _draw_all(
    all_terms: Sequence[NoiseTerms],
    bundles: Sequence[Bundle],
    wanted: Collection[str],
    points: Sequence[Values],
    rng: np.random.Generator,
) -> dict[str, Realisations]:
    pulsars = [_Pulsar(terms, bundles) for terms in all_terms]
    common = [bundle for bundle in bundles if len(bundle.spans) > 1]
    check_joint_columns(sum(bundle.size for bundle in common), "A joint draw")
    # Each pulsar has its own stream, so that its draws do not depend on which others are wanted.
    streams, found = rng.spawn(len(pulsars)), {}
    for i, values in enumerate(points):
        roots = {bundle: bundle.root(values) for bundle in bundles}
        triangles, scales = zip(*(pulsar.condition(values, roots) for pulsar in pulsars), strict=True)
        shared = _draw_common(pulsars, triangles, {bundle: roots[bundle] for bundle in common}, rng)
        for pulsar, triangle, scale, last, stream in zip(pulsars, triangles, scales, shared, streams, strict=True):
            if pulsar.terms.name in wanted:
                draw = pulsar.realise(values, scale @ triangle.draw(last, stream), stream)
                if i == 0:
                    found[pulsar.terms.name] = _started(pulsar.terms, draw, len(points))
                for name, delay in draw.delays.items():
                    found[pulsar.terms.name].delays[name][i] = delay
    return found


def _draw_common(
    pulsars: Sequence[_Pulsar], triangles: Sequence[Triangle], roots: Roots, rng: np.random.Generator
) -> list[Array]:
    """Each pulsar's common x. They are Mu, with u standard normal in the prior, and its data say that R x = z + n."""
    if not roots:
        return [np.empty(0) for _ in pulsars]
    whole = sparse.block_diag(list(roots.values()), format="csr")
    starts = dict(zip(roots, np.cumsum([0, *(bundle.size for bundle in roots)]), strict=False))
    mixtures, rows = [], []
    for pulsar, triangle in zip(pulsars, triangles, strict=True):
        places = np.concatenate([starts[b] + np.arange(b.size)[b.spans[pulsar.terms]] for b in pulsar.common])
        mixtures.append(_diagonal(1 / pulsar.common_widths(roots)) @ whole[places])
        said = triangle.last(len(places))
        rows.append(np.column_stack([said.matrix @ mixtures[-1], said.data]))
    stacked = np.vstack(rows)
    products = stacked.T @ stacked
    joint = Triangle.of(products[:-1, :-1], products[:-1, -1], np.ones(whole.shape[1]), lambda: stacked)
    u = joint.draw(np.empty(0), rng)
    return [mixture @ u for mixture in mixtures]


def _diagonal(values: Array) -> sparse.csr_array:
    return sparse.csr_array((values, np.arange(len(values)), np.arange(len(values) + 1)), shape=(len(values),) * 2)


def _started(terms: NoiseTerms, first: Draw, count: int) -> Realisations:
    data: list[Any] = [np.array(getattr(terms.pulsar, name), dtype=float) for name in ("toas", "freqs", "toaerrs")]
    delays: dict[str, Array] = {name: np.empty((count, len(terms.residuals))) for name in first.delays}
    nuisances = tuple(terms.labels[signal] for signal in [*terms.flat, *terms.ecorrs])
    return Realisations(data[0], data[1], data[2], terms.residuals, delays, first, nuisances)

"""The posterior of every process from the covariance of all TOAs, written out in full."""

import numpy as np
from enterprise.signals import signal_base
from scipy.linalg import block_diag, null_space

import enterprise_hier as eh
from enterprise_hier.bridge.reading.realisations import draw_island, islands

LEFT = "what is left"


class NoNoise:
    """A generator under which a draw is the posterior mean."""

    def standard_normal(self, count):
        return np.zeros(count)

    def spawn(self, count):
        return [self] * count


def mean_delays(model, point):
    x, found = np.array([[point[name] for name in model.physical_names]]), {}
    for island in islands(model.source):
        found |= draw_island(model.source, island, island, x, NoNoise())
    return {pulsar: found[pulsar].delays for pulsar in model.data}


def dense_noise(signal, values, count):
    if not hasattr(signal, "_slices"):
        noise = signal.get_ndiag(values)
        return np.diag(noise) if np.ndim(noise) == 1 else noise.toarray()
    covariance = np.zeros((count, count))
    for key, epochs in signal._slices.items():
        for toas in (np.arange(count)[epoch] for epoch in epochs):
            covariance[np.ix_(toas, toas)] += 100 ** signal.get(key, values) * (len(toas) > 1)
    return covariance


def dense_terms(pta, values):
    """Each signal's covariance and mean over the TOAs of all pulsars, and the signals' flat columns."""
    collections = pta._signalcollections
    edges = np.cumsum([0, *(len(c._residuals) for c in collections)])
    rows = {c.psrname: slice(*edges[i : i + 2]) for i, c in enumerate(collections)}
    covariances, means, flat = {}, {}, {}
    everything = [signal for collection in collections for signal in collection._signals]
    for signal in everything:
        own, white = rows[signal.psrname], signal.signal_type == "white noise"
        name = LEFT if white and not hasattr(signal, "Mmat") and not hasattr(signal, "_slices") else signal.signal_id
        name = name or "deterministic"
        covariance = covariances.setdefault(name, np.zeros((edges[-1],) * 2))
        means.setdefault(name, np.zeros(edges[-1]))[own] += signal.get_delay(values)
        if hasattr(signal, "Mmat"):
            flat[signal] = signal.Mmat()[0]
        elif white:
            covariance[own, own] += dense_noise(signal, values, own.stop - own.start)
        elif (basis := signal.get_basis(values)) is not None:
            phi = np.array(signal.get_phi(values))
            if phi.ndim == 1 and (phi > 1e39).any():
                flat[signal], phi = basis[:, phi > 1e39], np.where(phi > 1e39, 0, phi)
            covariance[own, own] += basis @ (phi if phi.ndim == 2 else np.diag(phi)) @ basis.T
            for other in everything if isinstance(signal, signal_base.CommonSignal) else ():
                if type(other) is type(signal) and other is not signal:
                    cross = np.array(type(signal).get_phicross(signal, other, values))
                    cross = cross if cross.ndim == 2 else np.diag(cross)
                    covariance[own, rows[other.psrname]] += basis @ cross @ other.get_basis(values).T
    return covariances, means, flat


def assert_posterior(pta, seed=0, draws=8, **changes):
    """The mean is the dense one, and the draws of all processes and pulsars together have its covariance."""
    model, rng = eh.Model(pta), np.random.default_rng(seed)
    x = model.prior.from_unit(rng.uniform(0.35, 0.55, (1, len(model.names))))[0]
    point = dict(zip(model.names, x, strict=True)) | changes
    covariances, means, flat = dense_terms(eh.repair(pta), pta.map_params([point[n] for n in pta.param_names]))
    residuals = np.concatenate(list(model.residuals.values()))

    designs = [
        np.hstack([np.empty((len(r), 0)), *(m for s, m in flat.items() if s.psrname == pulsar)])
        for pulsar, r in model.residuals.items()
    ]
    outside = block_diag(
        *(null_space((m / np.linalg.norm(m, axis=0)).T, 1e-11) if m.size else np.eye(len(m)) for m in designs)
    )
    inverse = outside @ np.linalg.solve(outside.T @ sum(covariances.values()) @ outside, outside.T)
    solved = inverse @ (residuals - sum(means.values()))

    def joined(delays, count):
        """Each process over all TOAs. What they leave is a test of the timing model too."""
        names = {name for own in delays.values() for name in own} - {signal.signal_id for signal in flat}
        nothing = {pulsar: np.zeros((count, len(r))) for pulsar, r in model.residuals.items()}
        found = {name: np.hstack([own.get(name, nothing[p]) for p, own in delays.items()]) for name in sorted(names)}
        return found | {LEFT: residuals - np.hstack([sum(own.values(), nothing[p]) for p, own in delays.items()])}

    mean = joined(mean_delays(model, point), 1)
    assert {part for name in mean for part in name.split("+")} == covariances.keys() - {s.signal_id for s in flat}
    priors = {name: sum(covariances[part] for part in name.split("+")) for name in mean}
    for name, prior in priors.items():
        expected = prior @ solved + sum(means[part] for part in name.split("+"))
        np.testing.assert_allclose(mean[name][0], expected, rtol=0, atol=1e-11, err_msg=name)

    found = eh.reconstruct(point, model, draws=draws, seed=seed)
    drawn = joined({pulsar: own.processes for pulsar, own in found.items()}, draws)
    processes = [name for name in priors if name != LEFT]
    for names in filter(None, [processes, [LEFT]]):
        # In the coordinates in which each prior is a standard normal.
        roots, deviations = [], [np.empty((draws, 0))]
        for name in names:
            values, vectors = np.linalg.eigh(priors[name])
            kept = values > 1e-9 * values[-1]
            roots.append(vectors[:, kept] * np.sqrt(values[kept]))
            deviations.append((drawn[name] - mean[name]) @ vectors[:, kept] / np.sqrt(values[kept]))
        root = np.hstack(roots)
        values, vectors = np.linalg.eigh(np.eye(root.shape[1]) - root.T @ inverse @ root)
        z, free = np.hstack(deviations) @ vectors, values > 1e-7
        assert np.abs(z[:, ~free]).max(initial=0) < 3e-3
        z = z[:, free] / np.sqrt(values[free])
        assert abs(np.sum(z**2) - z.size) <= 4 * np.sqrt(2 * z.size)
    return model, point, found, covariances

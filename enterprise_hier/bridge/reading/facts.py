"""The part of a model's description that does not depend on its prior."""

from ...likelihood.array import Likelihood
from ...results.description import Description, Fingerprints, PulsarFacts
from .source import Source


def likelihood_facts(source: Source, likelihood: Likelihood) -> Description:
    independent = likelihood.by_pulsar is not None and not likelihood.by_pulsar.common.coupled
    return Description(
        physical_names=list(source.names),
        pta_names=list(source.pta_names),
        owners=source.owners,
        vectors={name: int(parameter.size) for name, parameter in source.parameters.items() if parameter.size},
        data={pulsar: PulsarFacts.from_dict(facts) for pulsar, facts in source.data.items()},
        fingerprints=Fingerprints(
            source.timing_fingerprints, source.term_fingerprints, source.correlation_fingerprint, independent
        ),
    )

"""`enterprise-hier noise`: each pulsar on its own, and from the models that are chosen, the array."""

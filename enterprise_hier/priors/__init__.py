"""Priors over all of a model's parameters, built from populations. They need no data."""

"""The pooled engine: each pulsar's parameters are integrated out, and only (Λ, c) is sampled."""

"""Presents our priors and likelihoods to Enterprise, PTMCMCSampler and nessai."""

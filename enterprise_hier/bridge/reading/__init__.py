"""Reads a user's PTA into a prior and a likelihood."""

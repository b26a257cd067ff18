"""Figures from arrays, in one style."""

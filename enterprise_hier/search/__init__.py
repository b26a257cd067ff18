"""Looks for a posterior's modes without the help of a fitted proposal, and makes the proposal cover them.

Importance weights say nothing of a region that no draw reached, so something else has to look there.
Everything here works in a chart's coordinates z, where a broad version of the prior is a standard normal.
"""

"""Masked autoregressive flows on nflows, with arrays in and arrays out."""

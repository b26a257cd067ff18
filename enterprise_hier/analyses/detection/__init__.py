"""The background paper's tests: the optimal statistic, its significance, and dropout factors."""

"""The constants of the joint estimate and of the audit, each with its reason."""

#: Beyond this many parameters, no fitted proposal keeps its weights efficient.
MAX_DIMENSIONS = 80
#: Hyperparameter values tried for each draw and pair of hyperparameters, from a stock this many times the draws.
CANDIDATES, STOCK = 32, 4
#: This share of them follows the hyperprior, which bounds their weights.
HYPERPRIOR_SHARE = 0.15
#: A search sums over this many, the same for every point.
FIXED_STOCK = 512
#: The first proposal is fitted to this many effective draws for each parameter.
START_DRAWS = 25
#: A round must hold enough draws to fit a proposal.
LEAST_BATCH, DIMENSIONS_PER_1024_DRAWS = 4096, 3
#: Draws from the prior that scale the chart.
CHART_DRAWS = 2048

#: Generations of a search over all parameters, and over the common ones of a large array, whose calls are dear.
GENERATIONS, LARGE_ARRAY_GENERATIONS = 24, 6
#: Beyond this many parameters, an audit keeps elites along the common ones alone. Each pulsar had its own search.
MAX_FULL_AUDIT = 24
#: Posterior draws that a search starts from too: in many dimensions, no draw from the prior fits every pulsar.
STARTS = 16
#: Posterior draws at which an audit measures the estimate's own weights. The estimate puts under one in this many
#: of its mass where weights are higher still, and an audit's limit lies this factor above the highest.
AUDIT_DRAWS, AUDIT_MARGIN = 256, 2
#: An audit objects if the search finds this share of the posterior above that limit.
AUDIT_MASS = 0.006
#: A search's generation is split into tasks of this many points, for two workers at least.
POINTS_PER_TASK = 96

"""The search's constants, each with its reason. They set how narrow a mode is found, and at what cost."""

#: Up to this many dimensions, draws from the prior come near enough to any broad mode to be of use.
FEW_DIMENSIONS = 12

# --- The elites ---
#: Quasi-random draws from the prior that start a search.
SEEDS = 256
#: Bins along each parameter. Each keeps its best point, so that no explanation is lost to a better one elsewhere.
BINS = 8
#: Mutants in a generation. Small generations let improvements build on one another sooner.
GENERATION = 192
#: The k-th best elite is a parent in proportion to 1 / (k + RANK_OFFSET): poor ones keep a fair chance.
RANK_OFFSET = 16
#: This share of the mutants gets two moves, since one process often has to make room for another.
TWICE_MOVED = 1 / 3
#: This share of random moves is in all of a signal's parameters, and the rest in one.
WHOLE_SIGNAL = 0.6
#: The range of a random step's length: from well inside a posterior to the whole prior.
STEP_RANGE = (0.01, 1.0)

# --- Climbing ---
#: Steps tried along each parameter, in units of its current stride, and the first stride.
CLIMB_STEPS, FIRST_STRIDE = (-4, -1, -0.25, 0.25, 1, 4), 0.3
#: A climb ends after this many rounds, or once two rounds in a row gain less than this in ln p.
MAX_CLIMB_ROUNDS, LEAST_GAIN = 16, 0.3
#: No mutation reaches a mode for which many parameters must move together. So a signal that is not known to be smooth,
#: and has this many, is also climbed from this many draws of its prior.
MANY_PARAMETERS, RESTARTS = 5, 16
#: Such a climb takes at most this many slopes, each over this distance, and stays this near the chart's centre.
MAX_RIDGE_STEPS, NUDGE, RIDGE_REACH = 80, 1e-5, 4.0

# --- Parameters with a fine scale ---
#: A scan starts with this many points, through this many random values of the signal's other parameters.
FIRST_SCAN, SCAN_BASES = 64, 4
#: It is resolved with this many points for each turn of ln p, and is refined by the same factor until then.
POINTS_PER_TURN = 8
#: With fewer turns than this, the elites' bins resolve a parameter anyway.
LEAST_TURNS = 6
#: Changes of ln p under this may be rounding.
ROUNDING = 1e-6
#: Random values of the whole signal tried for each turn, in each of two passes. That allows for a needle's width in
#: amplitude and phase.
DRAWS_PER_TURN = 48
#: This share of them is spread evenly over a prior. The rest follow the turns or, in the second pass, this many of the
#: first one's best places.
EVEN_SHARE, GUIDING_NEEDLES = 0.3, 12
#: The longest scan, and the most draws in one pass.
MAX_SCAN, MAX_SIGNAL_DRAWS = 2**15, 2**18
#: The best draws of this many separate places are climbed, for this many rounds.
NEEDLES, NEEDLE_ROUNDS = 48, 5

# --- Covering ---
#: A point is uncovered if its importance weight would exceed this many times the mean weight.
WEIGHT_LIMIT = 8.0
#: An uncovered region gets a part if it holds this share of the posterior. A first guess at that share ignores
#: ridges, so it may be smaller by the second factor.
LEAST_MASS, GUESS_MARGIN = 1e-4, 10
#: A share of the posterior that an estimate may not have missed.
MATERIAL_MASS = 3e-3
#: A proposal's own heaviest draws are leads too; the others near them add nothing.
HEAVIEST_DRAWS = 2
#: Looking into leads ends after this many that hold no material mass: in few dimensions, and in many.
MAX_DUDS = (40, 4)
#: A posterior with more separate regions than this is refused. Every part adds to the cost of every draw.
MAX_PARTS = 96
#: The weight that a summit has by right is measured at this many leads, and is at most this many nats a dimension:
#: that of a proposal 28% wider than its target.
CENTRAL_LEADS, MAX_SUMMIT_ALLOWANCE = 5, 0.25
#: A region's proposal is adapted with this many points for each dimension (and at least the second figure), until it is
#: this efficient or for this many rounds. Later rounds refit it with the rest.
POINTS_PER_DIMENSION, LEAST_POINTS, REGION_EFFICIENCY, REGION_ROUNDS = 32, 256, 0.2, 8
#: A region of strongly tied parameters has this many times the points: a rough fit would miss its thin ridge.
TIED_GROWTH = 8
#: That is affordable up to this many dimensions. Under the second figure, its share came out several times too low.
MAX_TIED_DIMENSIONS, LEAST_TIED_EFFICIENCY = 24, 0.1

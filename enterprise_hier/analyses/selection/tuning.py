"""The constants of the candidates' fits, each with its reason. Only the first enters a weight."""

#: The relative error allowed in the TOAs' weights. It moves ln L by about 0.001, and halves the cost of a call.
WEIGHT_TOLERANCE = 3e-5

# --- The white noise's grids ---
#: Cells along each parameter. At the quantiles of a marginal, they are a fifth of its sd wide.
CELLS = 40
#: The powers of the likelihood that place the cells in turn: from the prior, and from an earlier grid.
COLD_POWERS, WARM_POWERS = (0.03, 0.1, 0.3, 0.4), (0.4,)
#: This share of the cells stays spread over the prior, so that a grid can follow a mode that moves.
PRIOR_CELLS = 0.15
#: Cells widen by at most this share of their distance from narrower ones.
GRADING = 0.25
#: Floats near 1 must still tell the edges of every cell apart.
NARROWEST_CELL = 1e-13
#: Posterior draws at which the slices are taken.
ANCHORS = 6
#: This share of the draws takes all backends from one anchor, which follows noise that moves them together.
JOINT_SHARE = 0.4
#: In this share of the draws, some backend comes from its slice raised to the power below.
BROAD_SHARE, BROAD_POWER = 0.3, 0.25
#: The search runs with every EFAC and EQUAD at this quantile, so that a process has white noise to take over.
UNDERSTATED = 0.02

# --- A candidate's start ---
#: The best of its fitted neighbours that it starts from, and the draws that it takes from each.
NEIGHBOURS, INHERITED = 3, 96
#: Generations of the search. The neighbours already stand for every explanation with one signal fewer.
GENERATIONS = 4
#: The chosen candidate is searched again, for as long as `sample` would.
FINAL_GENERATIONS = 24
#: An ascent alternates between signals and white noise until a turn gains less than this, or for this many turns.
LEAST_GAIN, MAX_TURNS = 1.0, 8
#: A start this far below the best in ln p, and half a nat more for each parameter, holds no mass.
HOPELESS = 12.0
#: Draws about each summit for the first proposal, from its slices raised to this power.
START_DRAWS, START_POWER = 192, 0.5

# --- Its estimate ---
#: With more parameters than this beside those on grids, the ordinary engines' longer search and rounds are needed.
MAX_OUTER = 20
#: A round of the signals' proposal has this many draws for each parameter, and at least the second figure.
DRAWS_PER_DIMENSION, LEAST_ROUND = 300, 600
#: Those rounds use the rough likelihood. They end at this efficiency, or after this many.
ROUGH_EFFICIENCY, ROUGH_ROUNDS = 0.35, 6
#: They aim at the posterior raised to this power, which gives rare explanations more draws than their due.
FLATTENING = 0.9
#: Exact calls in a batch.
BATCH = 256
#: The two proposals are fitted in turn at most this often, until a batch is this efficient: at first, and later.
TURNS, EFFICIENCIES = 4, (0.3, 0.12)
#: Failing that, they get this many rounds of exact calls.
JOINT_ROUNDS = 6
#: An estimate that falls short is started again from its own heaviest draws: this often, and from this many.
REFITS, HEAVIEST = 3, 4
#: It falls short, at the latest, with this many draws for each effective one that is asked for.
MAX_DRAWS_PER_SAMPLE = 60
#: It grows by at most this factor at a time, since a shortfall that few draws show is rough.
LARGEST_STEP = 2
#: Every candidate reaches this ESS in each parameter, which is all that its neighbours need, and this error of ln Z...
ROUGH_ESS, ROUGH_ERROR = 25, 0.1
#: ...and one within this many nats of being chosen reaches this error.
CONTENDER_GAP, CONTENDER_ERROR = 1.0, 0.05

# --- The neighbours' audit ---
#: Each neighbour's draws that test a candidate, and the share of its posterior that they may show it to have missed.
AUDIT_DRAWS, AUDIT_MASS = 64, 0.04
#: Of more neighbours, only the best have their say.
AUDITORS = 4
#: Draws that stand for a candidate that an ordinary engine had to fit.
KEPT_DRAWS = 512

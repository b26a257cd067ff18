"""The pooled engine's constants, each with its reason.

They decide how long a run takes and when it is refused. The estimate is unbiased whatever they are.
"""

# --- Limits ---
#: Beyond these dimensions no fitted proposal keeps its weights efficient: for one pulsar, and for (Λ, c).
MAX_OWN, MAX_OUTER = 160, 80
#: Far above what any model needs; more would only exhaust the memory.
MAX_BATCHES, MAX_BATCH_SIZE = 10_000, 2**20

# --- A pulsar's first fit ---
#: Draws from the whole prior, which start each pulsar and scale its chart; and from the outer prior.
PRIOR_DRAWS, OUTER_PRIOR_DRAWS = 1024, 4096
#: A round needs this many points for each dimension to fit a proposal.
POINTS_PER_DIMENSION = 64
#: With few pulsars a batch is cheap anyway, and their own parameters are what limits the ESS. So the array has at
#: least the first number of slow points in all, and each pulsar at least the second.
LEAST_ARRAY_COUNT, LEAST_SLOW_COUNT = 1024, 256
#: Fast points for each slow one: they cost at most a quarter as much.
REPEATS = 4
#: The first fit only has to start the array's rounds, which refit it.
FIRST_EFFICIENCY = 0.25
#: Its rounds grow by at most the first factor: what stalls them is a job for the search. A pool keeps the second.
FIRST_GROWTH, KEPT_GROWTH = 4, 2
#: Generations of the search: this many shared among the pulsars, but at least the second figure for each.
ARRAY_GENERATIONS, LEAST_GENERATIONS = 24, 8
#: The first proposal follows the slices through the search's best point, raised to this power: a slice is narrower
#: than a marginal.
START_POWER, SURVEY_START_POWER = 0.5, 0.75
#: With more parameters than this, a pulsar's proposal gets a field.
MAX_LIGHT_PULSAR = 12
#: Its likelihoods are then split into tasks of this many points, if it has more columns than the second figure (its
#: first fit would take minutes), or if there are fewer pulsars than the third to keep the workers busy.
POINTS_PER_TASK, MAX_CHEAP_COLUMNS, ENOUGH_PULSARS = 96, 400, 8
#: Its first rounds are fitted by regression, which needs only this many points for each dimension.
SURVEYED_PER_DIMENSION = 36
#: They end once as many draws again would be worth this many effective ones.
SURVEY_ESS = 1200
#: Their least and greatest number: with no outer parameter, and where the array's rounds will refit the field anyway.
SURVEY_ROUNDS = ((5, 20), (3, 4))
#: The array is adapted again, at most this often, if a pulsar's pools missed this share of its latest posterior.
#: A smaller share moves the outer posterior too little to matter to a proposal.
MAX_RECHECKS, READAPTED_MASS = 3, 0.2
#: Under a fixed prior, a pulsar is first fitted to its likelihood raised to 1 - FLATTENING / √dims. That brings out
#: rare, distant modes, such as DM noise taken for red noise, which hold little of a posterior but much of its
#: variance. Under populations, the breadth of the hyperpriors does the same.
FLATTENING = 1.3
#: Draws kept for each dimension, to stand for a pulsar's posterior in later fits.
REMEMBERED_PER_DIMENSION = 256
#: The effective points that kept pools need under the new prior. Where they only steer the fit, fewer than the first
#: figure would slow it. Where they enter the estimate, fewer than the second would leave gaps between its draws.
LEAST_STEERING_SIZE, LEAST_KEPT_SIZE = 100, 800

# --- Following the array ---
#: A round must hold enough outer draws to fit a proposal. A run that only feeds a plot makes do with the last figure.
LEAST_BATCH, DIMENSIONS_PER_1024_DRAWS, BRIEF_BATCH = 4096, 6, 1024
#: So does an array in which this many pulsars share a signal, whose draws are dear. It has the fewest batches too;
#: others have the second figure.
MANY_PULSARS, BATCHES = 40, 8
#: A proposal is refitted to the latest pool, to earlier ones, and to the pulsar's broad posterior on its own.
FIT_SHARES = (0.3, 0.6, 0.1)
#: The latest pool's weights are tempered until this share of its points is effective.
TEMPERED_SHARE = 0.05
#: Values of the common signals, beside silence, at which every point of a pool is evaluated.
ANCHORS = 7
#: Points picked for each outer draw, at first and at the extremes.
FIRST_PICKS, PICKS_RANGE = 16, (8, 256)
#: A probe gets this many interleaved sets of picks, whose scatter measures the noise of picking.
PROBE_SETS = 4
#: Variance that picking may add to the array's ln L; it is independent between draws, so it only costs efficiency.
#: No pulsar is asked for less than the second figure, since a huge array would otherwise spend its time picking.
PICKING_VARIANCE, LEAST_PICKING_VARIANCE = 0.2, 1e-3
#: The tempering power assumed of the first round, which starts from the prior.
FIRST_POWER = 0.01

# --- The estimate ---
#: A smaller pool has twice the fast draws once its estimate counts: they are cheap, and the rare modes need them.
FINAL_POOL_SIZE = 2048
#: Noisy pools are doubled until ln L's variance should be this share of its limit, so that once is enough.
VARIANCE_MARGIN = 0.6
#: A variance from a few batches is rough, so a pool doubles at most this often at a time, and up to this size.
MAX_DOUBLINGS, MAX_SLOW_COUNT = 3, 2**15
#: After kept pools, this share of the common parameters' starting draws comes from their earlier posterior.
EARLIER_SHARE = 0.6

# --- Correlations ---
#: Draws that measure how efficient reweighting would be. So few overrate it.
PILOT_DRAWS = 400
#: Below this, it is done by annealing: in all parameters at once, and through the pools, which is cheaper.
LEAST_REWEIGHTING_EFFICIENCY = (0.15, 0.45)
#: Weights that turn out under this efficient, after all, have met a mode that the pilot missed.
LEAST_REWEIGHTED_EFFICIENCY = 0.025
#: A draw with less than this many times the mean weight is evaluated only by chance, in proportion.
ROULETTE = 2.0
#: Before annealing, the uncorrelated posterior is needed only for its evidence, and as a start.
BASELINE_ESS = 300
#: Up to this many physical parameters, annealing moves all of them at once.
MAX_JOINT_ANNEALING = 10
#: Each of the two evidences may have this many times the error that the ESS alone would leave, so that an ESS of
#: 1,000 gives a Bayes factor to 5%; or else this share of its logarithm.
EVIDENCE_MARGIN, SHARE_OF_LOG_FACTOR = 1.1, 0.002
#: Free correlations that make no covariance are weakened by this factor, at most this often, to give a start.
WEAKENING, WEAKENINGS = 0.75, 24
#: Each side of such a posterior needs this many draws to start from, among at most the second figure; otherwise it
#: is left to the audit. It is adapted to until it is this efficient, or for this many rounds.
LEAST_SIDE_DRAWS, MAX_SIDE_TRIALS, SIDE_EFFICIENCY, MAX_SIDE_ROUNDS = 16, 16_384, 0.2, 10
#: A round's correlated calls are split into this many tasks. Each repeats its pools' slow stage.
TASKS_PER_ROUND = 2
#: Draws over which the messages between pulsars are averaged; each costs an inverse of the joint matrix.
MESSAGE_DRAWS = 24
#: Messages lag a round behind the proposal, so annealing takes at least this many. Its calls are dear, so its
#: rounds grow only by the second figure.
LEAST_ANNEALING_ROUNDS, MAX_ANNEALING_GROWTH = 2, 2
#: Messages describe one way of sharing a signal between the common process and the pulsars' own noise.
#: Where a correlation allows several, the weights turn inefficient, and more draws would still miss the others.
#: Up to 80 parameters, all are then moved at once. The second figure is for weak messages, which allow for more ways.
LEAST_ANNEALED_EFFICIENCY = (0.15, 0.04)
#: Under a monopole or a dipole, a small array's messages are scaled by this. On five EPTA pulsars, that takes the
#: weights' Pareto k from 1.1 to 0.5, and their efficiency from 2% to 12%.
WEAK_MESSAGES = 0.4
#: A large array tries that for this many rounds, if its weights are under the second figure. Heavy tails flatter a
#: round's efficiency, so weak messages need only reach the third figure's share of it.
TRIAL_ROUNDS, SAFE_EFFICIENCY, WEAK_HANDICAP = 3, 0.25, 0.5

# --- The surrogate ---
#: Up to this side of the joint matrix, an exact call costs no more than a surrogate's. Nor does a surrogate pay
#: whose own matrix has over this share of that side.
MAX_EXACT_SIZE, LARGEST_SURROGATE_SHARE = 500, 0.6
#: The first one keeps the modes whose squared signal-to-noise ratio is above this. A step of growth lowers that by
#: the second figure, which adds about a third to its size. Below the third, more modes would add only rounding.
FIRST_THRESHOLD, THRESHOLD_STEP, LEAST_THRESHOLD = 0.2, 0.6, 1e-6
#: Its gaps may scatter by this over √ESS. Their scatter is the most that they can move a mean, in sds, so they take
#: at most half of the variance that the ESS allows.
MAX_GAPS = 0.7
#: It is sized at this many posterior draws, to this share of that, so that an estimate is seldom made twice.
SIZING_DRAWS, SIZING_MARGIN = 16, 0.6
#: Exact calls that correct each batch: the second figure where the joint matrix's side is over `DEAR_SIZE`.
CHECKS_PER_BATCH, DEAR_SIZE = (8, 4), 3000
#: Exact calls, or draws for messages, in a task.
EXACT_PER_TASK = 4

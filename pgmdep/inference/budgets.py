"""How much work each method may do. Every count that is scaled to the size of the network is set here.

Sampling is measured in *reads*: one sweep of one chain reads about `Energy.work` labels, at roughly a nanosecond
each. Elimination is measured in the nanoseconds that its plan estimates for one partition function.
"""

from typing import NamedTuple

_FEW_COEFFICIENTS = 4  # at which a seventh of a pool of simulations counts at a typical value


class Budget(NamedTuple):
    """A number of reads to divide among chains, draws or steps, and the bounds on how many of those there are."""

    reads: float
    fewest: int
    most: int

    def count(self, each: float) -> int:
        """How many fit, if each takes so many reads."""
        return self._bounded(int(self.reads // each))

    def power_of_two(self, each: int) -> int:
        """The same as a power of two, so that chains divide among cores and share compiled code."""
        return self._bounded(int(self.reads) >> each.bit_length())

    def _bounded(self, count: int) -> int:
        return min(max(count, self.fewest), self.most)


# Chains side by side. A few more cost almost nothing until their states outgrow the cache.
CHECK_CHAINS = Budget(2**25, 4, 8)
"""For the check of mixing, which needs four to compare opposite starts."""
SEARCH_CHAINS = Budget(2**20, 8, 32)
"""For the moments that steer a search. It aims them anew at every step, so many would spend long catching up."""
PREDICTIVE_CHAINS = Budget(2**23, 8, 64)
"""Each at its own parameters, such as a posterior's draws."""
DEPARTURE_CHAINS = Budget(2**22, 2, 8)
"""To see whether chains leave the data. Nearly always the first that stays settles it."""
IMPUTATION_CHAINS = 16
"""In the MPLE's search with hidden labels."""
FEW_HIDDEN = 4096
"""Hidden labels, up to which that many chains take less time than compiling the sweeps anew for one."""
ANNEALING_RUNS = Budget(2**21, 16, 64)
"""In each direction. Sixteen are the fewest whose spread gives a usable error."""
EVIDENCE_RUNS = Budget(2**22, 16, 256)
"""The same for the evidence, whose error on a small network is mostly theirs."""
EVIDENCE_CHAINS = Budget(2**23, 16, 128)
"""That go between the posterior's centre and each point of the evidence."""

# Draws and steps.
EVIDENCE_STEPS = Budget(2**33, 2048, 65_536)
"""Of those chains in each direction, all told: up to about 20 seconds."""
CHECK_DRAWS = Budget(2**26, 32, 64)
"""Of each chain in one round of the check of mixing. Fewer than 32 cannot show a correlation time."""
MARGINAL_DRAWS = Budget(4e9, 512, 4096)
"""For predicted probabilities, whose error is then from 0.008 to 0.022."""
DIFFERENCE_DRAWS = Budget(2**27, 32, 512)
"""For the standard error of a difference of likelihoods, which they give to between 3% and 13%."""
LEAVE_ONE_OUT_DRAWS = Budget(2**28, 512, 2048)
"""For fitted probabilities with hidden labels. They average conditionals, which vary less than labels do."""
IMPUTATIONS = Budget(2**24, 0, 16_384)
"""In one round of the MPLE's search, counted in labels: about a second."""
ANNEALING_STEPS = Budget(2e9, 64, 8192)
"""In one direction, for all runs: a few seconds."""
REWEIGHTING_ROUNDS = Budget(2**20, 4, 48)
"""To find whether an MLE is a blend of phases, by the reads of one sweep: about three seconds."""
FULL_IMPUTATIONS = Budget(2**16, 1, 16)
"""Those of a round that give a curvature as well as a score, counted in responses. At most one from each chain."""
CHECKED_IMPUTATIONS = Budget(2**21, 2, 16)
"""For the check of intervals, by the design's entries. Two are the fewest that show what imputations vary by."""
REFUSAL_DRAWS = Budget(2**22, 128, 4000)
"""To call a model degenerate. A small network can have 1% of its mass between modes, which few draws would miss."""
RIDGE_PROBES = Budget(2**19, 2, 32)
"""For the size of a ridge's errors, by the design's entries. Larger designs need fewer, as each averages over more."""


def reweighted_draws(coefficients: int) -> Budget:
    """Of each chain in one round of reweighting. With more coefficients, fewer of them count at any one value."""
    return Budget(2**22, 16, 32 if coefficients <= _FEW_COEFFICIENTS else 64)


LONGEST_CHECK = 2e10
"""Reads in one round of the check of mixing, which bounds the time spent on a model that will not mix."""
QUICK_SWEEPS = 64
"""Between the draws of a sampler that counts as quick."""
LABELS_AT_ONCE = 2**25
"""That a batch of recorded states may hold, at a byte each."""
MOST_COPIED = 5e5
"""Reads in a sweep of the copies that free each response: about a second to plan, or some seconds to sample."""
INTERPOLANT_TERMS = {3: 1000, 4: 1000, 5: 1000, 6: 1000, 8: 50}
"""The most terms of a polynomial that stands in for a log-likelihood, by degree. Each costs two eliminations."""

# The cost up to which each use prefers elimination to sampling. None of these is a refusal.
EXACT_DRAW_COST = 1e8
"""A tenth of a second, which a checked sampler hardly beats."""
EXACT_DRAW_WORK = 2**18
"""Reads in a sweep, past which merely planning an elimination would take longer than that."""
EXACT_PREDICTION_COST = 2e9
"""Summed over a posterior's draws: about what sampling would take."""
EXACT_POINTWISE_COST = 2e10
"""For leave-one-out probabilities at all of a posterior's draws. Past it they are interpolated."""
EXACT_JUDGE_COST = 1e8
"""To choose among optima, where a rough score would do nearly as well."""
EXACT_MLE_COST = 5e8
"""Times the free coefficients: about 15 seconds' fit."""
QUICK_PRIOR_COST = 2e8
"""Summed over a prior's draws: about what chains would take."""
SLOW_PRIOR_COST = 2e9
"""Summed over those at which no chain mixes: some seconds."""
QUICK_NUTS_COST = 3e5
"""Up to about 20 seconds of NUTS, which is what a simulated posterior of many coefficients takes."""
EXACT_NUTS_COST = 1e6
"""Past this, NUTS would take over a minute, and an interpolant stands in."""
SLOW_NUTS_COST = 1e7
"""Where no other posterior is valid: up to about ten minutes."""
EXACT_EVIDENCE_COST = 3e6
"""Some seconds for all the points of the evidence."""
POOLED_WORK = 4e5
"""Reads in a sweep, up to which a hierarchy gets the true posterior even if calibration passes: a few minutes."""

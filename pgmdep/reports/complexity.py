"""The effective number of parameters, trace(J H^-1), where the model's J is too small.

A widened covariance would overstate it, since that holds allowances for t and for growth, and the widest scale of each
coefficient. Here the trace is summed at each scale first, so that the coefficients' noise averages out.
"""

import numpy as np

from pgmdep.inference.pseudo.covariance import Sandwich
from pgmdep.inference.robust.regression import Regression
from pgmdep.inference.robust.rules import counted_scales
from pgmdep.reports.neighborhoods import network_blocks
from pgmdep.results.solved import Solved

_FEWEST_CELLS = 12  # with fewer, a trace has an error of over 40% for each coefficient that stands out


def traces(solved: Solved) -> tuple[float, float]:
    """With the model's J, and the largest of that and those with J from each scale's cells."""
    problem = solved.problem
    regression = Regression.at(problem.ground, problem.labels, solved.center)
    curvature = regression.curvature
    sandwich = Sandwich.with_covariance(curvature, regression.covariance, "")
    # Along these contrasts both H and the model's J are diagonal, however the formula was written.
    found = regression.ratios(network_blocks(problem), contrasts=sandwich.vectors.T @ curvature)
    is_usable = counted_scales(found) & (found.cells >= _FEWEST_CELLS)
    own = float(sandwich.ratios.sum())
    return own, float(np.max(np.where(is_usable, found.variance, 1) @ sandwich.ratios, initial=own))

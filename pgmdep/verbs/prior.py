"""The verb that shows what a model's priors imply, before any fit."""

from dataclasses import replace
from typing import Any

import jax

from pgmdep.compiler.lower import lower_generative
from pgmdep.inference.bayes.improper import check_drawable
from pgmdep.inference.bayes.priors import build_prior
from pgmdep.inference.optimize.existence import check_size
from pgmdep.inference.sampling.labellings import prior_labellings
from pgmdep.inference.solution import Draws
from pgmdep.preamble import generator, verb
from pgmdep.results.idata import build_prior_idata
from pgmdep.results.posterior_groups import describe_unmixed
from pgmdep.support import limits
from pgmdep.support.errors import check_count, warn

_BYTES_PER_NUMBER = 8


@verb()
def prior_predictive(
    model: Any, net: Any, *, draws: int = 200, seed: int | None = None, progress: bool | None = None
) -> Any:
    """Draw parameters from the priors, and a labelling of the network at each.

    Args:
        model: A model, or a model class that takes no arguments. Its terms carry the priors.
        net: A `Network` or a networkx graph. It needs no labels. Any that it has only name the classes.
        draws: How many.
        seed: For the draws. `None` gives others at every call.
        progress: Whether to show a bar, as in `mple`.

    Returns:
        ArviZ's container, with one chain. The group `prior` has the parameters, and `prior_predictive` the labels as
            class numbers. In `sample_stats_prior`, `mixed` says whether each labelling passed its check of mixing.

    Raises:
        DataError: If the network lacks what the model reads.
        ModelError: If the model is not valid or has a penalised or neural field, a prior is improper, or the draws
            would not fit in memory.

    Warns:
        ResultWarning: If at some draws the dependence is too strong for any sampler to mix.

    Examples:
        >>> drawn = pg.prior_predictive(pg.Ising("y ~ 1"), nx.path_graph(20), draws=50, seed=0)
        >>> drawn.prior["beta"].shape, drawn.prior_predictive["y"].shape
        ((1, 50), (1, 50, 20))
    """
    check_count("draws", draws)
    problem = lower_generative(model, net)
    ground = problem.ground
    labels = problem.labels
    problem.require_plain("A prior predictive draw", "Give a Linear term a prior, such as pg.Horseshoe().")
    limits.check_draws(draws, _BYTES_PER_NUMBER * (len(ground.variables) + 2 * ground.layout.size))
    check_size(ground.layout)
    check_drawable(ground.layout, predictive=True)
    rng = generator()
    thetas, sites = build_prior(ground.layout).draw(draws, rng)
    labellings, has_mixed = prior_labellings(ground, labels, thetas, rng)
    unmixed = describe_unmixed(has_mixed)
    if unmixed is not None:
        warn(
            f"The prior allows networks that are frozen solid: {unmixed}. If you do not expect those, narrow it, as "
            "in pg.Coupling(prior=dist.Normal(0, 0.2))."
        )
    one_chain = jax.tree.map(lambda rows: rows[None], Draws(thetas, sites, {"mixed": has_mixed}))
    drawn = replace(problem, labels=labels.with_state(labellings[0]))  # so that every variable is a response
    return build_prior_idata(drawn, one_chain, labellings[None])

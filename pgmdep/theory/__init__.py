"""When is one network enough? The quantities of two papers, and a report on a fit.

Dagan, Daskalakis, Dikkala, Goel and Kandiros (2021), "Statistical estimation from dependent data", give rates
for the MPLE. He and Zhang (2014), "Non-asymptotic analysis for relational learning with one network", give a
sample size for the MLE.
"""

from pgmdep.theory.constants import Constants, estimate_constants
from pgmdep.theory.dagan import (
    curie_weiss_rate,
    kappa,
    linear_constants,
    linear_rate,
    lower_bound_instance,
    matrix_norms,
    neural_rate,
    psi,
    random_features_rate,
    sparse_rate,
    spectral_complexity,
)
from pgmdep.theory.guarantees import Guarantees, guarantees
from pgmdep.theory.he_zhang import (
    clique_distance,
    dependent_cliques,
    dependent_cliques_bound,
    gradient_tail_bound,
    mle_error,
    mle_sample_size,
    naive_cliques_bound,
    nearby_nodes_bound,
)
from pgmdep.theory.planning import network_size

__all__ = [
    "Constants",
    "Guarantees",
    "clique_distance",
    "curie_weiss_rate",
    "dependent_cliques",
    "dependent_cliques_bound",
    "estimate_constants",
    "gradient_tail_bound",
    "guarantees",
    "kappa",
    "linear_constants",
    "linear_rate",
    "lower_bound_instance",
    "matrix_norms",
    "mle_error",
    "mle_sample_size",
    "naive_cliques_bound",
    "nearby_nodes_bound",
    "network_size",
    "neural_rate",
    "psi",
    "random_features_rate",
    "sparse_rate",
    "spectral_complexity",
]

import itertools

import networkx as nx
import numpy as np
import pytest
from scipy import sparse

import pgmdep as pg
from pgmdep import theory
from tests.oracle import cliques


def test_norms_and_kappa_equal_dense_algebra():
    matrix = sparse.random_array((40, 40), density=0.2, rng=0) - sparse.random_array(
        (40, 40), density=0.3, rng=1
    )
    dense = (matrix + matrix.T).toarray()
    assert theory.matrix_norms(matrix + matrix.T) == pytest.approx(
        [np.linalg.norm(dense, o) for o in ("fro", 2, np.inf)]
    )
    assert theory.kappa(dense[:, :5]) == pytest.approx(np.linalg.svd(dense[:, :5])[1][-1] ** 2 / 40)


def test_psi_on_the_papers_instance():
    matrix, first, second = theory.lower_bound_instance(64, 8, distance=np.sqrt(8))
    assert (first, second) == ((1, 0.5), pytest.approx((1.8952, -0.5), abs=1e-4))
    assert theory.psi(*second, *first, matrix) == pytest.approx(8)
    assert theory.psi(*theory.lower_bound_instance(64, 8).second, *first, matrix) == pytest.approx(1)
    assert theory.psi(np.full(64, 3), 0.5, 1, 0.5, matrix) == 4 * 64
    assert theory.matrix_norms(matrix) == pytest.approx((np.sqrt(8), 1, 1))


@pytest.mark.parametrize("seed", range(3))
def test_linear_constants_equal_a_grid_search(seed):
    rng = np.random.default_rng(seed)
    matrix, x = theory.lower_bound_instance(60, 4).matrix, seed * rng.normal(size=60) / 2 + 1
    steps = np.linspace(-8, 8, 4001)
    psis = np.array([theory.psi((0.7 + step) * x, 1.4, 0.7 * x, 0.4, matrix) for step in steps])
    expected = (steps**2 * (x**2).mean() / psis).max(), (1 / psis).max()
    assert theory.linear_constants(x, 0.7, 0.4, matrix) == pytest.approx(expected, rel=1e-3)


def test_formulas_at_values_worked_by_hand():
    shape = {"clique_size": 2, "max_degree": 4, "distance": 3}
    constants = {"n_params": 2, "phi_max": 1, "c_min": 0.5} | shape
    assert theory.dependent_cliques_bound(**shape) == 576
    assert theory.mle_sample_size(0.1, 0.05, **constants) == pytest.approx(128_000 * 577)
    assert theory.mle_error(128_000 * 577, 0.05, **constants) == pytest.approx(0.1)
    assert theory.gradient_tail_bound(2, 577, n_params=2, phi_max=1, **shape) == pytest.approx(1)
    delta = np.exp(-2)
    assert theory.linear_rate(np.e, 3, 10, delta=delta, kappa=0.5) == pytest.approx(0.1)
    assert theory.sparse_rate(8, np.e, 8, 10, delta=delta) == pytest.approx(0.1)
    assert theory.random_features_rate(100, 3, 5, 1, delta=delta) == pytest.approx(0.06)
    assert theory.neural_rate(1, np.e, 2, 4, 2, delta=delta) == pytest.approx(1.5)
    assert theory.curie_weiss_rate(100, 0.5, delta=0.5) == pytest.approx(np.sqrt(np.log(200)) / 10)
    assert theory.spectral_complexity([2 * np.eye(8), [[3], *[[0]] * 7]]) == pytest.approx(6 * 5**1.5)
    with pytest.raises(pg.ModelError, match="distance > clique_size"):
        theory.dependent_cliques_bound(3, 4, 3)


@pytest.mark.parametrize("seed", range(12))
def test_true_counts_lie_under_the_bounds(seed):
    rng = np.random.default_rng(seed)
    size, degree = int(rng.integers(2, 4)), int(rng.integers(3, 7))
    graph = nx.Graph()
    for a, b in nx.watts_strogatz_graph(40, 6, rng.random() / 2, seed=seed).edges:
        if max(len(graph.adj.get(end, ())) for end in (a, b)) < degree:
            graph.add_edge(a, b)
    apart, listed = dict(nx.all_pairs_shortest_path_length(graph)), cliques(graph, size)

    def distance(one, other):
        return max(apart[a].get(b, np.inf) for a, b in itertools.product(one, other))

    assert theory.clique_distance(graph, listed[0], listed[-1]) == distance(listed[0], listed[-1])
    for reach in (1, 2, size + 1):
        counts = theory.dependent_cliques(graph, pg.Cliques(size), reach)
        assert list(counts) == [
            sum(set(c) != set(own) and distance(own, c) <= reach for c in listed) for own in counts.index
        ]
        assert counts.max() < theory.naive_cliques_bound(size, degree, reach)
        assert max(
            sum(d <= reach for d in row.values()) - 1 for row in apart.values()
        ) < theory.nearby_nodes_bound(degree, reach)
    assert counts.max() < theory.dependent_cliques_bound(size, degree, reach)

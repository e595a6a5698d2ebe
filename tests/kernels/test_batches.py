"""Many small components in batches, against the enumeration of each."""

import itertools

import jax
import networkx as nx
import numpy as np
import pytest
from scipy import special

import pgmdep as pg
from pgmdep.compiler.coefficients import read_params
from pgmdep.compiler.lower import lower_generative
from pgmdep.inference import budgets
from pgmdep.kernels.codings.lookup import energy_at
from pgmdep.kernels.device import place
from pgmdep.kernels.elimination import batch, exact, lanes
from tests.data import network
from tests.oracle import CASES, slope

SITES = pg.Ising("y ~ 0 + C(site) + x")


@pytest.fixture(autouse=True)
def double_precision():
    with jax.enable_x64(True):
        yield


@pytest.fixture
def in_batches(monkeypatch):
    """Batches take every component that they can, however few there are."""
    monkeypatch.setattr(batch, "_OUTSIDE_NANOSECONDS", 1e9)

    def eliminate(energy):
        return exact.Elimination(energy, plan=exact._batches(energy, 1e9, False, 1))

    return eliminate


def grid(*shape):
    return nx.convert_node_labels_to_integers(nx.grid_2d_graph(*shape))


class Sites:
    """A spin model on some graphs, whose nodes are interleaved. `theta` is (site effects, x, beta)."""

    def __init__(self, graphs):
        rng = np.random.default_rng(0)
        self.graphs = graphs
        self.site = rng.permutation(np.repeat(range(len(graphs)), list(map(len, graphs))))
        self.x = rng.normal(size=len(self.site))
        whole = nx.empty_graph(len(self.site))
        for site, graph in enumerate(graphs):
            whole.add_edges_from(
                np.flatnonzero(self.site == site)[list(edge)].tolist() for edge in graph.edges
            )
        problem = lower_generative(SITES, network(whole, site=self.site, x=self.x))
        self.theta = rng.normal(0, 0.4, problem.ground.layout.size)
        self.energy = energy_at(problem.ground, problem.labels, self.theta)

    def enumerate(self, theta, offset=0):
        """log Z and its derivatives, less the energy's constant, and each node's chance of class 1."""
        offset = np.broadcast_to(offset, len(self.site))
        value, mean = (-part for part in self.energy.constant(theta))
        covariance = 0
        chances = np.empty(len(self.site))
        for site, graph in enumerate(self.graphs):
            nodes = self.site == site
            spins = np.array(list(itertools.product((-1, 1), repeat=len(graph))))
            statistics = np.zeros((len(spins), len(theta)))
            statistics[:, site] = spins.sum(axis=1)
            statistics[:, -2] = spins @ self.x[nodes]
            statistics[:, -1] = sum(spins[:, a] * spins[:, b] for a, b in graph.edges)
            logits = statistics @ theta + (spins > 0) @ offset[nodes]
            weights = special.softmax(logits)
            value += special.logsumexp(logits)
            mean = mean + weights @ statistics
            centred = statistics - weights @ statistics
            covariance += centred.T * weights @ centred
            chances[nodes] = weights @ (spins > 0)
        return value, mean, covariance, chances


@pytest.fixture(scope="module")
def sites():
    shapes = [grid(3, 3), grid(2, 4), nx.cycle_graph(7), nx.complete_graph(4), nx.empty_graph(1), grid(4, 3)]
    return Sites(shapes)


def assert_moments(elimination, sites, theta):
    for found, expected in zip(elimination.moments(theta), sites.enumerate(theta)):
        np.testing.assert_allclose(found, expected, rtol=1e-9, atol=1e-8)


def test_unlike_components_share_a_batch(sites, in_batches):
    elimination = in_batches(sites.energy)
    assert len(elimination.program.batches) == 1
    assert_moments(elimination, sites, sites.theta)


def test_the_traced_function_is_right_at_any_scale(sites, in_batches):
    elimination = in_batches(sites.energy)
    evaluate = jax.jit(jax.value_and_grad(exact.Partition.__call__, 1))
    partition = elimination.traceable()
    is_safe = set()
    for scale, sign in itertools.product(np.geomspace(0.1, 2000, 30), (1, -1)):
        theta = sign * scale * sites.theta
        value, gradient = evaluate(partition, theta)
        expected, mean, _, _ = sites.enumerate(theta)
        assert value == pytest.approx(expected, rel=1e-11, abs=1e-9)
        np.testing.assert_allclose(gradient, mean, atol=1e-8)
        is_safe.add(bool(lanes.safe_without_logs(elimination.program, elimination.value_map.at(theta))))
    assert is_safe == {True, False}


@pytest.mark.study
def test_single_precision(sites, in_batches):
    partition = jax.tree.map(np.asarray, in_batches(sites.energy).traceable())
    with jax.enable_x64(False):
        evaluate = jax.jit(jax.value_and_grad(place(partition)))
        for scale in np.geomspace(0.1, 100, 15):
            value, gradient = evaluate(np.float32(scale * sites.theta))
            expected, mean, _, _ = sites.enumerate(scale * sites.theta)
            assert value.dtype == np.float32
            assert value == pytest.approx(expected, rel=1e-5)
            # The log-potentials are rounded in proportion to their size.
            np.testing.assert_allclose(gradient, mean, atol=1e-4 * max(scale, 1))


def test_larger_components_take_another_plan(sites, in_batches, monkeypatch):
    monkeypatch.setattr(batch, "_MAX_STEPS", 4)
    elimination = in_batches(sites.energy)
    assert len(elimination.others.energy) == 9 + 8 + 7 + 12

    offset = np.linspace(-2, 2, len(sites.site))
    moved = elimination.on(sites.energy.with_offset(offset[None]))
    *_, chances = sites.enumerate(sites.theta, offset)
    np.testing.assert_allclose(moved.marginals(sites.theta), np.transpose([1 - chances, chances]))
    draws = moved.draw(sites.theta, 4000, np.random.default_rng(0))
    np.testing.assert_allclose(draws.mean(axis=1), chances, atol=4 * 0.5 / np.sqrt(4000))


@pytest.mark.study
def test_the_two_plans_add_up(sites, in_batches, monkeypatch):
    monkeypatch.setattr(batch, "_MAX_STEPS", 4)
    elimination = in_batches(sites.energy)
    assert_moments(elimination, sites, sites.theta)
    value, mean, _, _ = sites.enumerate(sites.theta)
    assert elimination.value(sites.theta) == pytest.approx(value)
    traced, gradient = jax.jit(jax.value_and_grad(elimination.traceable()))(sites.theta)
    assert traced == pytest.approx(value)
    np.testing.assert_allclose(gradient, mean, atol=1e-8)


@pytest.mark.study
def test_several_batches_and_wide_tables(in_batches, monkeypatch):
    monkeypatch.setattr(batch, "_COMPILING_NANOSECONDS", 0)
    monkeypatch.setattr(batch, "_STEP_NANOSECONDS", 0)
    sites = Sites([nx.complete_graph(8), *(nx.gnp_random_graph(9, 0.3, seed=seed) for seed in range(12))])
    elimination = in_batches(sites.energy)
    assert len(elimination.program.batches) == 3
    for scale in (1, 300):
        assert_moments(elimination, sites, scale * sites.theta)


OTHER_CASES = ("binary", "levels", "potts", "compatibility", "directed", "spin templates", "binary templates")


@pytest.mark.parametrize(
    "name", ["class templates", *(pytest.param(name, marks=pytest.mark.study) for name in OTHER_CASES)]
)
def test_any_classes_and_cliques(name, in_batches):
    case = CASES[name](1)
    graph = case.graph.copy()
    graph.update(nx.relabel_nodes(case.graph, lambda node: node + len(case.graph)))
    problem = lower_generative(case.model, pg.Network.from_networkx(graph))
    layout = problem.ground.layout
    theta = layout.to_internal(read_params(problem.ground, case.params))
    energy = energy_at(problem.ground, problem.labels, theta)
    elimination = in_batches(energy)
    assert elimination.others is None

    def of_copy(params):
        """The custom cliques name nodes of the first graph."""
        return case.table(params | {"custom": 0} if "custom" in params else params)

    value, mean = (-part for part in energy.constant(theta))
    covariance = 0
    for table in (case.table, of_copy):
        logits = table(case.params)
        chances = special.softmax(logits).ravel()
        statistics = layout.to_user(np.eye(len(theta))) @ slope(table, case.params).reshape(len(theta), -1)
        value += special.logsumexp(logits)
        mean = mean + statistics @ chances
        covariance += np.cov(statistics, aweights=chances, ddof=0)
    for found, expected in zip(elimination.moments(theta), (value, mean, covariance)):
        np.testing.assert_allclose(found, expected, atol=1e-6)


def test_site_effects_share_one_pass_in_any_plan(sites):
    elimination = exact.Elimination(sites.energy)
    assert len(elimination._directions) == 3
    assert_moments(elimination, sites, sites.theta)


def test_batches_are_chosen_where_they_repay_their_compilation():
    energy = Sites([grid(4, 4)] * 100).energy
    for_a_fit = exact.Elimination(energy, evaluations=30)
    assert not isinstance(for_a_fit.plan, batch.Batches)
    assert isinstance(for_a_fit.traceable().program, lanes.Program)
    assert isinstance(exact.Elimination(energy, budgets.EXACT_NUTS_COST, evaluations=30).plan, batch.Batches)
    one_lattice = exact.Elimination(Sites([grid(6, 30), grid(2, 2)]).energy)
    assert not isinstance(one_lattice.traceable().program, lanes.Program)

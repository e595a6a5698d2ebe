"""The MLE under the centred coding, whose energy is not linear in the coefficients."""

import itertools

import jax
import networkx as nx
import numpy as np
import pytest
from scipy import optimize, special

import pgmdep as pg
from pgmdep.compiler.lower import lower_observed
from pgmdep.inference.partition.likelihood import ExactLikelihood, Likelihood
from pgmdep.inference.partition.moment_search import Search
from pgmdep.inference.partition.start import Start
from tests.data import network, reference, two_triangles

SIZE = 12
STATES = np.array(list(itertools.product((0, 1), repeat=SIZE)))
GRAPH = nx.Graph([*nx.path_graph(SIZE).edges, (0, 2), (3, 5), (6, 8), (9, 11), (1, 7)])
TRIANGLES = [(0, 1, 2), (3, 4, 5), (6, 7, 8), (9, 10, 11)]
X = np.random.default_rng(0).normal(size=SIZE)
LABELS = np.array([1, 1, 1, 0, 0, 0, 0, 1, 0, 1, 1, 0], float)
SOME_MISSING = np.where(np.isin(np.arange(SIZE), (4, 7)), np.nan, LABELS)
CENTERED = pg.Ising("y ~ x", coding="centered")


class Closed(pg.Ising):
    label, coding = "y", "centered"
    field = pg.Linear("x")
    beta = pg.Coupling()

    @pg.template(pg.Triangles())
    def closed(self, y, x):
        return y[0] * y[1] * y[2]


class Held(pg.Ising):
    label, coding = "y", "centered"
    field = pg.Linear("x")
    beta = pg.Coupling(fixed=0.7)


class Bounded(Held):
    beta = pg.Coupling(bounds=(None, -0.2))


def enumerated(theta, labels, given=0):
    """The log-likelihood at (intercept, slope, beta, closed), given the first few labels."""
    intercept, slope, beta, closed = (*theta, 0)[:4]
    field = intercept + slope * X
    mu, y = special.expit(field), STATES.T
    energies = field @ y
    for i, j in GRAPH.edges:
        energies += beta * (y[i] * y[j] - y[i] * mu[j] - y[j] * mu[i])
    for i, j, k in TRIANGLES:
        means = y[i] * mu[j] * mu[k] + y[j] * mu[i] * mu[k] + y[k] * mu[i] * mu[j]
        energies += closed * (y[i] * y[j] * y[k] - means)
    fits = (labels == STATES) | np.isnan(labels)
    return special.logsumexp(energies[fits.all(1)]) - special.logsumexp(energies[fits[:, :given].all(1)])


def derivatives(function, theta, step=1e-3):
    """The gradient and minus the Hessian, by central differences."""

    def gradient(at):
        return np.array([function(at + move) - function(at - move) for move in moves]) / (2 * step)

    moves = step * np.eye(len(theta))
    return gradient(theta), np.array([gradient(theta - m) - gradient(theta + m) for m in moves]) / (2 * step)


def strip(intercept, slope, beta, seed):
    net = pg.Network.from_lattice({"x": np.random.default_rng(seed).normal(size=(25, 6))})
    return net.with_columns(
        y=pg.simulate(CENTERED, net, {"field": [intercept, slope], "beta": beta}, seed=seed)
    )


@pytest.mark.parametrize("labels", [LABELS, SOME_MISSING], ids=["known", "missing"])
def test_derivatives_are_those_of_the_enumerated_likelihood(labels):
    """Away from the peak, where the observed information is far from the Fisher information."""
    theta = np.array([0.9, -0.7, 1.1, -0.6])
    gradient, curvature = derivatives(lambda at: enumerated(at, labels, given=1), theta)
    net = network(GRAPH, x=X, y=labels)
    with jax.enable_x64():
        problem = lower_observed(Closed(), net, net.ids[1:], "impute")
        layout = problem.ground.layout
        to_user = layout.to_user(np.eye(4)).T
        inside = np.linalg.inv(to_user)
        likelihood = Likelihood(problem.ground, problem.labels)
        exact = ExactLikelihood(likelihood).moments(inside @ theta)
        search = Search(likelihood, Start(np.zeros(4), np.eye(4), exists=True), np.random.default_rng(0))
        sampled = search.simulate(inside @ theta, 20_000).moments(inside @ theta, layout.free)
    assert exact.value == pytest.approx(enumerated(theta, labels, given=1), abs=1e-10)
    np.testing.assert_allclose(exact.gradient, gradient @ to_user, atol=1e-5)
    np.testing.assert_allclose(exact.curvature, to_user.T @ curvature @ to_user, atol=1e-4)
    np.testing.assert_allclose(sampled.gradient, exact.gradient, atol=0.05)
    np.testing.assert_allclose(sampled.total - sampled.lost, exact.curvature, atol=0.1)


@pytest.mark.parametrize(
    ("model", "labels", "beta"),
    [
        (CENTERED, LABELS, (None, None)),
        (Held(), LABELS, (0.7, 0.7)),
        (Bounded(), LABELS, (None, -0.2)),
        pytest.param(Held(), SOME_MISSING, (0.7, 0.7), marks=pytest.mark.study),
    ],
    ids=["free", "fixed", "bounded", "missing"],
)
def test_the_estimate_maximises_the_enumerated_likelihood(model, labels, beta):
    bounds = [(None, None), (None, None), beta]
    best = optimize.minimize(lambda at: -enumerated(at, labels), np.zeros(3), bounds=bounds, tol=1e-12)
    fit = pg.mle(model, network(GRAPH, x=X, y=labels))
    np.testing.assert_allclose([*fit.params["field"], fit.params["beta"]], best.x, atol=1e-4)
    assert fit.log_likelihood == pytest.approx(-best.fun, abs=1e-8)


def test_on_a_regular_graph_it_is_the_binary_model(tmp_path):
    """Whose intercept is k - beta d expit(k). So the two tie in `rank`, and their errors follow by the chain rule."""
    net = network(nx.cycle_graph(96), y=np.random.default_rng(0).random(96) < 0.3)
    binary, centered = (pg.mle(pg.Ising("y ~ 1", coding=name), net) for name in ("binary", "centered"))
    intercept, beta = centered.summary().estimate
    mu = special.expit(intercept)
    np.testing.assert_allclose(binary.summary().estimate, [intercept - 2 * beta * mu, beta], atol=1e-7)
    assert centered.summary().se["beta"] == pytest.approx(binary.summary().se["beta"], rel=1e-5)
    centered.save(tmp_path / "fit")
    loaded = pg.load(tmp_path / "fit", pg.Ising("y ~ 1", coding="centered"))
    assert loaded.log_likelihood == pytest.approx(binary.log_likelihood, abs=1e-10)
    assert len(pg.rank({"binary": binary, "centered": centered})) == 2


def test_peaks_that_tie_across_a_fold_are_announced_and_covered():
    """With d = 2 and beta over 2, three intercepts give one binary model."""
    half = np.arange(48) == 20
    net = network(nx.cycle_graph(96), y=np.append(half, ~half))
    with pytest.warns(pg.ResultWarning, match="cannot choose"):
        fit = pg.mle(pg.Ising("y ~ 1", coding="centered"), net)
    beta = fit.params["beta"]
    outer = optimize.brentq(lambda k: k - 2 * beta * special.expit(k) + beta, 0.1, 20)
    intercept = fit.summary().iloc[0]
    assert fit.widened
    assert intercept.lower < -outer
    assert intercept.upper > outer


@pytest.mark.parametrize("method", ["exact", "sampled"])
@pytest.mark.study
@pytest.mark.parametrize(
    ("formula", "net", "name"),
    [
        ("y ~ x", network(GRAPH, x=np.arange(SIZE) == 0, y=LABELS), r"field\[x"),
        ("y ~ 1", two_triangles(), "beta"),
    ],
)
def test_an_mle_that_does_not_exist_is_named(formula, net, name, method):
    with pytest.raises(pg.EstimationError, match=f"MLE does not exist.*{name}"):
        pg.mle(pg.Ising(formula, coding="centered"), net, method=method, seed=0)


@pytest.mark.filterwarnings("ignore:The data cannot choose")
@pytest.mark.parametrize(
    ("beta", "missing"),
    [(0.5, 0), *(pytest.param(*case, marks=pytest.mark.study) for case in [(1.5, 0), (0.5, 30), (1.5, 30)])],
)
def test_the_methods_agree(beta, missing):
    net = strip(-0.5, 0.6, beta, seed=1)
    is_missing = np.random.default_rng(0).permutation(len(net)) < missing
    net = net.with_columns(y=net.nodes.y.mask(is_missing))
    exact, sampled = (pg.mle(CENTERED, net, method=method, seed=0) for method in ("exact", "sampled"))
    assert (np.abs(sampled.summary().estimate - exact.summary().estimate) < 0.15 * exact.summary().se).all()
    np.testing.assert_allclose(sampled.summary().se, exact.summary().se, rtol=0.12)
    assert sampled.log_likelihood == pytest.approx(exact.log_likelihood, abs=0.03)


@pytest.mark.study
def test_endive_is_a_binary_model_with_the_degree_as_covariate():
    """Its log-odds are k - beta d expit(k) + beta (diseased neighbours). The estimate is the exact one."""
    net = reference("endive")
    centered = pg.mle(pg.Ising("disease ~ 1", coding="centered"), net, method="sampled", seed=0)
    intercept, beta = centered.summary().estimate

    class Binary(pg.Ising):
        label, coding = "disease", "binary"
        field = pg.Linear("degree()", fixed=[intercept, -centered.params["beta"] * special.expit(intercept)])
        beta = pg.Coupling(fixed=centered.params["beta"])

    assert pg.mle(Binary(), net, method="exact").log_likelihood == pytest.approx(centered.log_likelihood)
    np.testing.assert_allclose([intercept, beta], [-2.0116, 0.9461], atol=0.01)

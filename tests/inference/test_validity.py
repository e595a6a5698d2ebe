"""The default posterior is calibrated only where that is valid."""

from unittest import mock

import jax
import networkx as nx
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from scipy import special

import pgmdep as pg
from pgmdep.inference.bayes.posterior import Sampling
from pgmdep.inference.bayes.simulated.request import TooRough
from tests.data import lattice, network

ignore_short_chains = pytest.mark.filterwarnings("ignore:The chains have not converged")


def pooled(shape):
    return numpyro.sample("sd", dist.HalfNormal(1)) * numpyro.sample("z", dist.Normal().expand(shape))


def ising(field, **attributes):
    return type("Model", (pg.Ising,), {"label": "y", "field": field, "beta": pg.Coupling()} | attributes)()


SITES = ising(pg.Linear("0 + C(site)", prior=pooled))
SITE = nx.convert_node_labels_to_integers(nx.grid_2d_graph(3, 3))


@pytest.fixture(scope="module")
def sites():
    net = network(nx.disjoint_union_all([SITE] * 40), site=np.repeat(range(40), 9))
    params = {"field": np.random.default_rng(0).normal(0, 0.3, 40), "beta": 0.15}
    return net.with_columns(y=pg.simulate(SITES, net, params, seed=0))


def by_quadrature(net):
    """The posterior means and sds of beta and of the sites' sd, with each site's effect integrated out."""
    states = 2 * (np.arange(2**9)[:, None] >> np.arange(9) & 1) - 1
    labels = net.nodes.y.to_numpy().reshape(-1, 9)
    bonds, observed = (sum(y[:, a] * y[:, b] for a, b in SITE.edges) for y in (states, labels))
    betas, sds = np.linspace(-0.2, 0.5, 57), np.linspace(0.005, 0.995, 67)
    scores, weights = special.roots_hermitenorm(31)
    fields = np.outer(sds, scores)[..., None]
    logs = []
    for beta in betas:
        log_z = special.logsumexp(fields * states.sum(axis=1) + beta * bonds, axis=-1, keepdims=True)
        by_site = fields * labels.sum(axis=1) + beta * observed - log_z
        logs.append(special.logsumexp(by_site, b=weights[:, None], axis=1).sum(axis=1) - sds**2 / 2)
    density = special.softmax(logs)
    moments = {}
    for name, grid, margin in (("beta", betas, density.sum(axis=1)), ("sd", sds, density.sum(axis=0))):
        moments[name] = margin @ grid, np.sqrt(margin @ (grid - margin @ grid) ** 2)
    return moments


@pytest.mark.study
@ignore_short_chains
def test_site_effects_under_a_hierarchical_prior_get_the_true_posterior(sites):
    posterior = pg.nuts(SITES, sites, draws=1000, chains=2, warmup=400, target_accept=0.85, seed=0)
    assert posterior.likelihood == "exact"
    table = posterior.summary()
    for name, (mean, sd) in by_quadrature(sites).items():
        noise = 3 / np.sqrt(posterior.diagnostics.ess[name])
        assert table.estimate[name] == pytest.approx(mean, abs=noise * sd)
        assert table.se[name] == pytest.approx(sd, rel=noise)
    assert list(table.index[-2:]) == list(posterior.diagnostics.index[-2:]) == ["beta", "sd"]
    assert list(posterior.params) == ["field", "beta"]


def test_observe_takes_the_exact_likelihood_there(sites):
    compiled = pg.compile(SITES, sites)
    params = {"field": np.linspace(-0.3, 0.3, 40), "beta": 0.2}

    def density(**options):
        return numpyro.infer.util.log_density(lambda: compiled.observe("y", params, **options), (), {}, {})[0]

    assert density() == pytest.approx(density(likelihood="exact"))


def with_words(side, columns, effects):
    net = lattice(side)
    words = np.random.default_rng(1).normal(size=(len(net), columns))
    net = pg.Network(net.nodes, net.edges, arrays={"words": words})
    params = {"field": np.pad([0, *effects], (0, columns - len(effects))), "beta": 0.2}
    return net.with_columns(y=pg.simulate(ising(pg.Linear("words")), net, params, warmup=100, seed=0))


@pytest.fixture
def simulation_fails(monkeypatch):
    monkeypatch.setattr(Sampling, "_simulated", mock.Mock(side_effect=TooRough("Too rough.")))


@pytest.mark.study
@ignore_short_chains
def test_many_coefficients_on_a_wide_graph_get_the_true_posterior():
    posterior = pg.nuts(ising(pg.Linear("words")), with_words(30, 120, [0.4] * 3), draws=100, seed=0)
    assert "simulated: chosen because 900 labels are too few" in repr(posterior)


@pytest.mark.usefixtures("simulation_fails")
def test_many_coefficients_are_refused_where_the_true_posterior_is_out_of_reach():
    net, model = with_words(30, 120, [0.4] * 3), ising(pg.Linear("words"))
    with pytest.raises(pg.EstimationError, match="900 labels are too few for the MPLE of 122 coefficients"):
        pg.nuts(model, net)
    with pytest.raises(pg.EstimationError, match="too few"):
        pg.compile(model, net).observe("y", {"field": np.zeros(121), "beta": 0.0})


@ignore_short_chains
def test_a_few_more_than_usual_are_still_calibrated():
    posterior = pg.nuts(ising(pg.Linear("words")), with_words(30, 18, [0.4] * 3), draws=50, chains=1, seed=0)
    assert posterior.likelihood == "calibrated"


@ignore_short_chains
def test_a_horseshoe_is_calibrated_on_the_columns_that_matter():
    """Its coupling is then as sure as if they had been known."""
    net = with_words(20, 120, [0.6, -0.6, 0.6])
    options = {"draws": 600, "chains": 1, "warmup": 200, "target_accept": 0.8, "seed": 0}
    posterior = pg.nuts(ising(pg.Linear("words", prior=pg.Horseshoe())), net, **options)
    few = pg.Network(net.nodes, net.edges, arrays={"words": net.arrays["words"][:, :3]})
    known = pg.mple(ising(pg.Linear("words")), few).summary().loc["beta"]
    table = posterior.summary()
    assert posterior.likelihood == "calibrated"
    assert table.estimate["beta"] == pytest.approx(known.estimate, abs=0.5 * known.se)
    assert table.se["beta"] == pytest.approx(known.se, rel=0.2)
    assert list(table.index[-2:]) == ["field_global", "field_scale"]


def test_a_hyperparameter_that_has_not_converged_is_reported():
    def beta():
        numpyro.sample("stuck", dist.MixtureSameFamily(dist.Categorical(np.ones(2) / 2), modes))
        return numpyro.sample("own", dist.Normal())

    modes = dist.Normal(np.array([-0.3, 0.3]), 0.01)
    model = ising(pg.Linear("x"), beta=pg.Coupling(prior=beta))
    with pytest.warns(pg.ResultWarning, match="R-hat.*'stuck'"):
        posterior = pg.nuts(
            model, lattice(20), likelihood="calibrated", draws=100, chains=8, warmup=100, seed=0
        )
    assert "own" not in posterior.summary().index


@ignore_short_chains
@pytest.mark.parametrize("warmup", [0, 20, 150, 330])
def test_warmup_is_obeyed(warmup, monkeypatch):
    steps, net = [], lattice()
    monkeypatch.setattr("pgmdep.support.progress.Progress.update", lambda self, count: steps.append(count))
    posterior = pg.nuts(pg.Ising("y ~ x"), net, draws=30, chains=1, warmup=warmup, seed=0)
    assert sum(steps) == warmup + 30
    assert np.ptp(posterior.idata.sample_stats["step_size"].to_numpy()) == 0


def test_observe_takes_the_pseudo_likelihood_of_a_penalised_field():
    compiled = pg.compile(ising(pg.Linear("x + z", l1=0.01)), lattice())
    params = {"field": np.array([0.1, 0.4, 0.0]), "beta": 0.2}
    with jax.enable_x64(True):
        model = lambda: compiled.observe("y", params, likelihood="pseudo")  # noqa: E731
        found = numpyro.infer.util.log_density(model, (), {}, {})[0]
        plain = pg.compile(ising(pg.Linear("x + z")), lattice()).log_pseudolikelihood(params)
    assert found == pytest.approx(plain)


@pytest.mark.usefixtures("simulation_fails")
def test_a_horseshoe_on_many_small_effects_is_not_calibrated():
    with pytest.raises(pg.EstimationError, match="too few"):
        pg.nuts(ising(pg.Linear("words", prior=pg.Horseshoe())), with_words(30, 120, [0.07] * 120))

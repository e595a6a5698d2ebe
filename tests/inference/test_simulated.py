"""The true posterior by simulation, and its evidence, against quadrature of enumerated likelihoods."""

import itertools

import networkx as nx
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from scipy import special, stats

import pgmdep as pg
from pgmdep.inference import budgets
from pgmdep.inference.bayes.simulated import routes
from pgmdep.inference.partition.mixture import Mixture
from pgmdep.inference.sampling.ensemble import persistence
from tests.data import disjoint_pairs, network
from tests.inference.quadrature import Grid, curie_weiss, pooled_sites, site_grid

ignore_short_chains = pytest.mark.filterwarnings("ignore:The chains have not converged")
COPIES = 25
PIECE = nx.Graph([(0, 1), (1, 2), (0, 2), (2, 3)])
STATES = np.array(list(itertools.product((0, 1), repeat=4)))


@pytest.fixture(params=["reweighting", pytest.param("Langevin", marks=pytest.mark.study)])
def route(request, monkeypatch):
    if request.param == "Langevin":
        monkeypatch.setattr(routes, "MOST_COEFFICIENTS", 0)
    return request.param


@pytest.fixture
def without_elimination(monkeypatch):
    monkeypatch.setattr(budgets, "EXACT_EVIDENCE_COST", 0)
    monkeypatch.setattr("pgmdep.support.limits.ELIMINATION_BYTES", 0)


def model(coding, **coupling):
    field = pg.Linear("1", prior=dist.Normal(0, 1))
    terms = {"label": "y", "coding": coding, "field": field, "beta": pg.Coupling(**coupling)}
    return type("Model", (pg.Ising,), terms)()


def log_chances(coding, field, beta):
    """Of each labelling of one piece, along a last axis."""
    field, beta = field[..., None], beta[..., None]
    codes = {"spin": 2 * STATES - 1, "centered": STATES - special.expit(field)[..., None]}[coding]
    pairs = sum(codes[..., a] * codes[..., b] for a, b in PIECE.edges)
    return special.log_softmax(field * codes.sum(axis=-1) + beta * pairs, axis=-1)


def pieces(coding, beta, missing, log_prior):
    """A network of copies of the piece, and the posterior of its two coefficients."""
    rng = np.random.default_rng(1)
    chances = np.exp(log_chances(coding, np.array(-0.3), np.array(beta)))
    labels = np.where(rng.random((COPIES, 4)) < missing, np.nan, rng.choice(STATES, COPIES, p=chances))
    fields, betas = np.meshgrid(np.linspace(-4, 3, 281), np.linspace(-2, 4, 480), indexing="ij")
    agrees = ((labels[:, None] == STATES) | np.isnan(labels[:, None])).all(axis=2)
    likelihood = np.log(np.exp(log_chances(coding, fields, betas)) @ agrees.T).sum(axis=-1)
    grid = Grid(
        {"field[Intercept]": fields, "beta": betas}, likelihood + stats.norm.logpdf(fields) + log_prior(betas)
    )
    return network(nx.disjoint_union_all([PIECE] * COPIES), y=labels.ravel()), grid


@ignore_short_chains
@pytest.mark.usefixtures("without_elimination")
def test_missing_labels_under_a_bound(route):
    def log_prior(beta):  # the default, cut at 0
        return np.where(beta > 0, stats.t.logpdf(beta, 4, 0, 5 / 4) + np.log(2), -np.inf)

    net, grid = pieces("spin", 0.2, 0.15, log_prior)
    posterior = pg.nuts(model("spin", bounds=(0, None)), net, likelihood="simulated", draws=400, seed=0)
    assert route in repr(posterior)
    grid.check(posterior)
    grid.check_evidence(posterior)


@pytest.mark.parametrize(
    ("likelihood", "route"),
    [
        ("simulated", "reweighting"),
        *(
            pytest.param(*case, marks=pytest.mark.study)
            for case in [("exact", "-"), ("simulated", "Langevin")]
        ),
    ],
    indirect=["route"],
)
def test_the_centred_coding(likelihood, route):
    net, grid = pieces("centered", 0.5, 0, stats.norm(0.5, 0.3).logpdf)
    posterior = pg.nuts(model("centered", prior=dist.Normal(0.5, 0.3)), net, likelihood=likelihood, seed=0)
    grid.check(posterior)
    grid.check_evidence(posterior)


@ignore_short_chains
def test_site_effects_by_langevin_dynamics():
    net = pooled_sites(3, 30)
    terms = {"label": "y", "site": pg.Random("site"), "beta": pg.Coupling()}
    posterior = pg.nuts(type("Sites", (pg.Ising,), terms)(), net, likelihood="simulated", draws=400, seed=0)
    grid = site_grid(net, 3, stats.halfnorm(0, 0.75))
    assert "Langevin" in repr(posterior)
    assert 0 < posterior.idata.sample_stats["simulation_error"].max() < 0.15
    grid.check(posterior)
    grid.check_evidence(posterior)


@pytest.mark.study
@pytest.mark.parametrize("high", [57, 60])
def test_below_the_critical_temperature_a_posterior_is_right_or_refused(route, high):
    """On a complete graph, the likelihood falls off a cliff where the field changes sign."""
    net, grid = curie_weiss(60, high)
    try:
        posterior = pg.nuts(model("spin", prior=dist.Normal(0, 0.03)), net, likelihood="simulated", seed=0)
    except pg.EstimationError:
        assert route == "Langevin"
    else:
        grid.check(posterior)


def test_labels_that_cannot_mix_are_refused(monkeypatch):
    monkeypatch.setattr(budgets, "LONGEST_CHECK", 1e8)

    class Frozen(pg.Ising):
        coding = "spin"
        label = "y"
        beta = pg.Coupling(prior=dist.Normal(0.5, 0.01))

        @pg.template(pg.Triangles(), fixed=0.001)
        def closed(self, y, x):
            return y.prod()

    net = network(nx.complete_graph(25), y=np.arange(25) > 0)
    with pytest.raises(pg.EstimationError, match=r"do not mix.*out of reach"):
        pg.nuts(Frozen(), net, likelihood="true", seed=0)


def test_a_mixture_gives_a_known_partition_function():
    """The statistics of a normal law with the mean t have log Z = |t|^2 / 2."""
    rng = np.random.default_rng(0)
    anchors = rng.normal(size=(30, 2)) * 2
    mixture = Mixture.of(anchors, anchors[:, None] + rng.normal(size=(30, 400, 2)))
    points = rng.normal(size=(20, 2))
    values, sizes = mixture.at(points)
    assert np.std(values - (points**2).sum(axis=1) / 2) < 0.03
    assert mixture.at(np.array([[30.0, 0]]))[1] < 3 < sizes.min()


def test_persistence_is_the_correlation_of_successive_draws():
    noise = np.random.default_rng(0).normal(size=(5, 2, 4001, 1))
    moving = noise[:, :, 1:] + noise[:, :, :-1]
    np.testing.assert_allclose(persistence(moving), 0.5, atol=0.05)
    assert persistence(moving + np.array([0, 9])[:, None, None]).min() > 0.95
    assert not persistence(np.ones((5, 2, 16, 1))).any()


def pairs(**coupling):
    return type("Model", (pg.Ising,), {"label": "y", "beta": pg.Coupling(**coupling)})(), disjoint_pairs()


def pairs_evidence(prior):
    betas = np.linspace(-3, 3, 6000)
    return Grid(
        {"beta": betas}, 30 * betas - 50 * np.logaddexp(betas, -betas) - 50 * np.log(2) + prior.logpdf(betas)
    ).evidence


def test_rank_by_evidence_gives_the_bayes_factor(tmp_path):
    priors = {"near": (0.7, 0.2), "far": (0.0, 0.2)}
    results = {
        name: pg.nuts(*pairs(prior=dist.Normal(*law)), likelihood="true", seed=0)
        for name, law in priors.items()
    }
    table = pg.rank(results, by="evidence")
    expected = [-2 * pairs_evidence(stats.norm(*law)) for law in priors.values()]
    assert results["near"].likelihood == "exact"
    np.testing.assert_allclose(table.evidence, expected, atol=0.05)
    assert 0 < table.delta_se["far"] < 0.05
    with pytest.raises(pg.ModelError, match="likelihood='true'"):
        pg.rank({"one": pg.nuts(*pairs(), seed=0)}, by="evidence")
    results["far"].save(tmp_path / "far.pgm")
    loaded = pg.load(tmp_path / "far.pgm", results["far"].model)
    assert loaded.log_evidence.value == pytest.approx(results["far"].log_evidence.value)


@pytest.mark.study
@ignore_short_chains
def test_evidence_is_refused_where_it_has_no_meaning():
    def tilted():
        value = numpyro.sample("value", dist.Normal())
        numpyro.factor("tilt", -(value**2))
        return value

    options = {"draws": 20, "chains": 1, "warmup": 100, "seed": 0}
    with pytest.raises(pg.ModelError, match="proper priors"):
        _ = pg.nuts(*pairs(prior=tilted), likelihood="true", **options).log_evidence

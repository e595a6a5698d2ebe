"""What a posterior with pooled terms reports and predicts."""

import jax
import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import pgmdep as pg
from pgmdep.compiler.coefficients import hierarchies
from pgmdep.compiler.lower import lower_observed
from pgmdep.inference.solution import Draws, Solution
from pgmdep.results.solved import Solved

SCORES, WEIGHTS = np.polynomial.hermite_e.hermegauss(81)
WEIGHTS /= WEIGHTS.sum()
TRUTH = {"site_sd": [0.6, 0.2], "trend_sd": 0.4, "trend_length": 3.0, "beta_mean": 0.3, "beta_sd": 0.5}


class Range(pg.Ising):
    label = "y"
    field = pg.Linear("1")
    site = pg.Random("site", "1 + x")
    trend = pg.Smooth("v", waves=5)
    beta = pg.Coupling(by="site", pool=True)


def made_up(model, net, hyperparameters, count=128):
    """A posterior without sampling, whose hyperparameters and intercept are all but known."""
    rng = np.random.default_rng(0)
    with jax.enable_x64(True):
        problem = lower_observed(model, net)
    layout = problem.ground.layout
    values = rng.normal(0.1, 0.1, size=(1, count, layout.size))
    values[..., layout.intercepts] = 0.5 + 1e-6 * values[..., layout.intercepts]
    sites = {
        name: value + 1e-6 * rng.random((1, count, *np.shape(value)))
        for name, value in hyperparameters.items()
    }
    for prior in hierarchies(layout.blocks).values():
        sites |= {name: rng.normal(size=(1, count, 3)) for name in prior.helpers}
    draws = Draws(layout.to_internal(values), sites, {})
    solution = Solution("exact", draws.theta[0, 0], {"likelihood": "made up"}, draws=draws)
    return pg.Posterior(Solved(problem, solution), {})


@pytest.fixture(scope="module")
def net():
    rng = np.random.default_rng(0)
    column = np.arange(12)[None]
    columns = {"v": column, "site": np.array(list("abc"))[column // 4], "x": rng.normal(size=column.shape)}
    return pg.Network.from_lattice(columns | {"y": (column % 5 > 0).astype(int), "k": column % 3})


@pytest.fixture(scope="module")
def posterior(net):
    return made_up(Range(), net, TRUTH)


def pair(**columns):
    return pg.Network(pd.DataFrame({"id": [0, 1], **columns}), pd.DataFrame({"source": [0], "target": [1]}))


def test_rows_are_effects_and_hyperparameters(posterior):
    hyper = ["site_sd[Intercept]", "site_sd[x]", "trend_sd", "trend_length", "beta_mean", "beta_sd"]
    table = posterior.summary()
    assert list(table.index[-7:]) == ["beta[between]", *hyper]
    assert len(table) == 1 + 6 + 4 + len(hyper)
    assert set(hyper) < set(posterior.diagnostics.index)
    ratios = posterior.summary(scale="log_odds").estimate / table.estimate
    np.testing.assert_allclose(ratios[hyper], [2, 2, 2, 1, 4, 4])
    drawn = posterior.idata.posterior
    assert set(drawn.data_vars) == {*TRUTH, *posterior.params}
    assert float(drawn["site_sd"].sel(site_coefficient="x").mean()) == pytest.approx(0.2, abs=1e-5)
    compared = pg.compare({"truth": TRUTH | {"field": [0.5]}, "fit": posterior}, scale="log_odds")
    known = compared["truth"].estimate.dropna()
    assert list(known.index) == ["field[Intercept]", *hyper]
    np.testing.assert_allclose(known, compared["fit"].estimate[known.index], atol=1e-5)
    assert list(pg.compare({"truth": posterior.params, "fit": posterior}).index) == list(table.index)


def test_a_saved_posterior_keeps_every_site_and_predicts_alike(posterior, net, tmp_path):
    posterior.save(tmp_path / "range.pgm")
    loaded = pg.load(tmp_path / "range.pgm", Range)
    assert loaded.summary().equals(posterior.summary())
    assert loaded.solved.solution.draws.sites.keys() == posterior.solved.solution.draws.sites.keys()
    new = pair(site=["a", "z"], x=[0.0, 1.0], v=[3, 40])
    pd.testing.assert_frame_equal(loaded.predict(new, given={0: 1}), posterior.predict(new, given={0: 1}))


@pytest.mark.parametrize(
    ("term", "hyperparameters", "mean", "sd"),
    [
        (pg.Random("site"), {"term_sd": 0.9}, 0, 0.9),
        (pg.Random("site", "1 + x"), {"term_sd": [0.6, 0.2]}, 0, np.hypot(0.6, 0.2 * 3)),
        (pg.Coupling(by="site", pool=True), {"term_mean": 0.3, "term_sd": 0.5}, 0.3, 0.5),
    ],
    ids=repr,
)
def test_a_new_level_is_averaged_over_the_fitted_spread(net, term, hyperparameters, mean, sd):
    model = type("Model", (pg.Ising,), {"label": "y", "field": pg.Linear("1"), "term": term})()
    found = made_up(model, net, hyperparameters).predict(pair(site="z", x=3.0), given={0: 1})
    expected = WEIGHTS @ special.expit(2 * (0.5 + mean + sd * SCORES))
    # Two coefficients are stratified one by one, which leaves the noise of their interaction.
    assert found.loc[1, 1] == pytest.approx(expected, abs=0.015 if "x" in repr(term) else 0.001)


def test_known_levels_keep_their_effects_beside_new_ones(posterior, net):
    given = dict.fromkeys(range(1, 12), 1)
    changed = net.with_columns(site=net.nodes.site.replace("c", "A0"), v=net.nodes.v.replace(11, 99))
    pd.testing.assert_frame_equal(posterior.predict(changed, given=given), posterior.predict(given=given))


def test_a_misspelt_level_is_not_new(posterior):
    with pytest.raises(pg.DataError, match="'A ', which looks like the fitted 'a'"):
        posterior.predict(pair(site="A ", x=0.0, v=1), given={0: 1})


def test_a_smooth_field_fades_into_its_prior(net):
    class Known(pg.Ising):
        label = "y"
        trend = pg.Smooth("v", waves=5, prior={"length": 3.0})

    posterior = made_up(Known(), net, {"trend_sd": 0.4}, count=4000)
    face = 1.1 * 11
    places = np.array([[face - 1e-6, face + 1e-6, np.nan, *np.linspace(100, 200, 101)]])
    field = posterior.smooth("trend", pg.Network.from_lattice({"v": places}))
    np.testing.assert_allclose(field.loc[0], field.loc[1], atol=1e-4)
    assert field.loc[2].isna().all()
    far = field.loc[3:]
    assert np.ptp(far.estimate) < 1e-5
    np.testing.assert_allclose(far.se, 0.4, rtol=0.06)


def test_the_smooth_field_is_what_the_model_adds(net):
    model = type(
        "Model", (pg.Potts,), {"label": "k", "field": pg.Linear("1"), "trend": pg.Smooth("v", "x")}
    )()
    posterior = made_up(model, net, {"trend_sd": 1.0, "trend_length": 1.0})
    field = posterior.smooth("trend").xs("estimate", axis=1, level=1)
    logits = np.column_stack([np.zeros(len(net)), 0.5 + field[[1, 2]]])
    expected = special.log_softmax(logits, axis=1)[np.arange(len(net)), net.nodes.k]
    np.testing.assert_allclose(pg.compile(model, net).pointwise(posterior.params), expected, atol=1e-5)


def test_moving_to_a_new_level_has_the_spread_of_the_levels(net):
    model = type("Model", (pg.Ising,), {"label": "y", "field": pg.Linear("1"), "site": pg.Random("site")})()
    posterior = made_up(model, net, {"site_sd": 0.5})
    effect = pg.effects(posterior, {"site": "z"}, seed=0).loc["direct", 1]
    before = special.expit(2 * (0.5 + posterior.params["site"])).mean()
    expected = special.expit(2 * (0.5 + 0.5 * np.array([0, -1.96, 1.96]))) - before
    np.testing.assert_allclose(effect[["estimate", "lower", "upper"]], expected, atol=0.03)


def test_what_cannot_take_pooled_terms_says_so(posterior, net):
    with pytest.raises(pg.ModelError, match="pooled term 'site'"):
        pg.theory.guarantees(posterior)
    with pytest.raises(pg.ModelError, match=r"'site_sd'.*as 'site'"):
        pg.simulate(Range, net, TRUTH)


@pytest.mark.study
def test_the_posterior_of_a_spread_agrees_with_quadrature():
    sizes = np.array([2, 5, 10, 30, 30, 60])
    hits = np.array([2, 1, 8, 9, 24, 33])
    labels = np.concatenate([np.arange(size) < hit for size, hit in zip(sizes, hits)])
    net = pg.Network.from_lattice({"y": labels[None], "site": np.repeat(np.arange(6), sizes)[None]})
    model = type("Model", (pg.Ising,), {"label": "y", "site": pg.Random("site")})()
    found = pg.nuts(model, net, draws=2000, seed=0).summary().loc["site_sd"]

    sds = np.linspace(0.002, 3, 750)
    effects = np.linspace(-6, 6, 12001)
    likelihoods = stats.binom.pmf(hits, sizes, special.expit(2 * effects)[:, None])
    density = (stats.norm.pdf(effects, scale=sds[:, None]) @ likelihoods).prod(axis=1)
    density *= stats.halfnorm.pdf(sds, scale=1.5 / 2)
    mean = np.average(sds, weights=density)
    sd = np.sqrt(np.average((sds - mean) ** 2, weights=density))
    assert found.estimate == pytest.approx(mean, abs=0.08 * sd)
    assert found.se == pytest.approx(sd, rel=0.08)

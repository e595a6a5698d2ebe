import jax
import jax.monitoring
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from scipy import special, stats

import pgmdep as pg
from tests.data import disjoint_pairs, lattice, two_triangles

GRID = np.linspace(-30, 60, 90_001)
DEFAULT = stats.t(4, 0, 5 / 4)  # a neighbour's change of spin moves the log-odds by 4 beta


def coupled(**options):
    return type("Model", (pg.Ising,), {"label": "y", "beta": pg.Coupling(**options)})()


def close_to_quadrature(posterior, log_density):
    weights = special.softmax(log_density)
    mean = weights @ GRID
    spread, row = np.sqrt(weights @ (GRID - mean) ** 2), posterior.summary().loc["beta"]
    assert row.estimate == pytest.approx(mean, abs=0.12 * spread)
    np.testing.assert_allclose(
        np.interp([row.lower, row.upper], GRID, weights.cumsum()), [0.025, 0.975], atol=0.017
    )


def pairs_likelihood():
    return 30 * GRID - 50 * np.logaddexp(GRID, -GRID)


def test_calibration_repairs_the_pseudo_posterior():
    calibrated, raw = (
        pg.nuts(coupled(), disjoint_pairs(), likelihood=kind, seed=0) for kind in ("auto", "pseudo")
    )
    assert calibrated.summary().se["beta"] == pytest.approx(0.1768, rel=0.07)
    close_to_quadrature(raw, 2 * pairs_likelihood() + DEFAULT.logpdf(GRID))


@pytest.mark.parametrize(
    ("options", "prior"),
    [
        ({}, DEFAULT.logpdf(GRID)),
        ({"prior": dist.Normal(0, 0.2)}, stats.norm(0, 0.2).logpdf(GRID)),
        ({"prior": dist.Gamma(3, 10)}, stats.gamma(3, scale=0.1).logpdf(GRID)),
        ({"bounds": (0.1, 0.6)}, DEFAULT.logpdf(GRID) + stats.uniform(0.1, 0.5).logpdf(GRID)),
        ({"bounds": (None, 0.5), "prior": dist.Normal(0, 1)}, np.where(GRID < 0.5, -(GRID**2) / 2, -np.inf)),
        (
            {"prior": lambda: numpyro.sample("root", dist.HalfNormal(0.5)) ** 2},
            stats.gamma(0.5, scale=0.5).logpdf(GRID + 1e-9),
        ),
    ],
)
def test_priors_and_bounds_match_quadrature(options, prior):
    posterior = pg.nuts(coupled(**options), disjoint_pairs(), likelihood="exact", seed=0)
    close_to_quadrature(posterior, pairs_likelihood() + prior)


def test_exchange_matches_quadrature():
    posterior = pg.exchange(coupled(prior=dist.Normal(0, 0.3)), disjoint_pairs(), seed=0)
    close_to_quadrature(posterior, pairs_likelihood() + stats.norm(0, 0.3).logpdf(GRID))


def test_without_any_estimate_the_default_is_the_true_posterior():
    posterior = pg.nuts(coupled(), two_triangles(), seed=0)
    assert "exact: chosen because the MPLE does not exist" in repr(posterior)
    close_to_quadrature(
        posterior, 6 * GRID - 2 * np.logaddexp(3 * GRID, np.log(3) - GRID) + DEFAULT.logpdf(GRID)
    )
    with pytest.raises(pg.EstimationError, match="MPLE does not exist"):
        pg.nuts(coupled(), two_triangles(), likelihood="calibrated")


def test_a_prior_on_the_intercept_is_in_the_users_units():
    class Model(pg.Ising):
        label = "y"
        field = pg.Linear("x + z", prior={"Intercept": dist.Normal(-3, 0.01)}, fixed={"z": 0.1})
        beta = pg.Coupling()

    net = lattice()
    table = pg.nuts(Model(), net.with_columns(x=net.nodes.x + 10), seed=0).summary()
    assert table.loc["field[Intercept]", ["estimate", "se"]].tolist() == pytest.approx([-3, 0.01], abs=0.002)
    assert table.estimate["field[z]"] == 0.1


@pytest.mark.parametrize(
    "model", [pg.Ising("y ~ x"), pg.Ising("y ~ x", coding="centered"), pg.Potts("y ~ x")]
)
def test_the_posterior_agrees_with_the_mple_in_any_units(model):
    net = lattice(30)
    net = net.with_columns(x=1e6 * net.nodes.x + 1e9)
    point, bayes = pg.mple(model, net).summary(), pg.nuts(model, net, seed=0).summary()
    assert (np.abs(bayes.estimate - point.estimate) < 0.25 * point.se).all()
    np.testing.assert_allclose(bayes.se, point.se, rtol=0.1)


def test_short_chains_are_reported():
    with pytest.warns(pg.ResultWarning, match="not converged") as caught:
        posterior = pg.nuts(coupled(), disjoint_pairs(), draws=20, seed=0)
    assert caught[0].filename == __file__
    assert not posterior.converged
    assert "NOT CONVERGED" in repr(posterior)


def test_a_second_network_compiles_nothing_and_a_seed_repeats(capsys):
    model, compiled, second = pg.Ising("y ~ x"), [], lattice(31, seed=1)
    pg.nuts(model, lattice(32), seed=0)

    def listen(event, duration, **details):
        compiled.extend([event] * ("backend_compile" in event))

    jax.monitoring.register_event_duration_secs_listener(listen)
    pg.mple(model, second)
    one, again = (pg.nuts(model, second, seed=5, progress=show) for show in (False, True))
    jax.monitoring.unregister_event_duration_listener(listen)
    assert not compiled
    assert one.summary().equals(again.summary())
    assert "4400/4400" in capsys.readouterr().err
    assert not jax.config.jax_enable_x64

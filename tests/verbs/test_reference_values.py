"""Published and independently computed fits of real data, to the digits given."""

import jax
import networkx as nx
import numpy as np
import pytest

import pgmdep as pg
from tests.data import reference

ENDIVE = pg.Ising("disease ~ 1")
ENDIVE_MLE, ENDIVE_MLE_SE = np.array([-0.375459, 0.201112]), np.array([0.049159, 0.021827])
KARATE = pg.Ising("faction ~ degree()", coding="binary")
KARATE_MLE, KARATE_SE = np.array([0.535056, -0.831872, 1.460552]), np.array([0.941172, 0.294732, 0.393912])


class Smoking(pg.Ising):
    label, coding = "smoke", "binary"
    field = pg.Linear("out_degree() + mutual_degree() + sport + alcohol")
    arcs = pg.Coupling()
    mutual = pg.Coupling(mutual=True)


class Independent(pg.Ising):
    beta = None


def agrees(found, expected, digits=6):
    np.testing.assert_allclose(found, expected, atol=0.6 * 10**-digits, rtol=0)


def pepper(nodes):
    return (
        nodes.row.between(3, 18) & nodes.col.between(3, 18) & nodes.water.notna() & (nodes.water_outlier == 0)
    )


@pytest.mark.parametrize(
    ("name", "model", "responses", "estimate", "se", "value"),
    [
        ("endive", ENDIVE, None, [-0.391255, 0.199563], [0.047221, 0.021363], -1003.630484),
        ("endive", pg.Ising("disease ~ 1", coding="binary"), None, [-2.361900, 0.842437], None, None),
        (
            "endive",
            ENDIVE,
            lambda n: n.row.between(2, 13) & n.col.between(2, 178),
            [-0.333524, 0.195070],
            None,
            None,
        ),
        (
            "endive",
            pg.Ising("disease ~ 0 + col + row", coding="centered"),
            None,
            [-0.007824, -0.144744, 0.806213],
            None,
            None,
        ),
        (
            "hydrocotyle",
            pg.Ising("obs ~ altitude + temperature"),
            None,
            [-0.191562, -0.057303, 0.049811, 0.361428],
            [0.311545, 0.013982, 0.034506, 0.015673],
            None,
        ),
        (
            "hydrocotyle",
            pg.Ising("obs ~ altitude + temperature", coding="centered"),
            None,
            [-2.289871, -0.160164, 0.063431, 1.506412],
            None,
            -846.709416,
        ),
        (
            "pepper_f2",
            pg.Ising("disease ~ water + leaf", coding="binary"),
            pepper,
            [-7.793836, 0.524928, 0.441244, 0.561516],
            None,
            None,
        ),
        (
            "pepper_f2",
            Independent("disease ~ water + leaf", coding="binary"),
            pepper,
            [-9.101962, 0.705999, 0.460393],
            None,
            None,
        ),
        (
            "polblogs",
            pg.Ising("conservative ~ degree()", coding="binary"),
            None,
            [-0.219493, -0.505068, 0.860134],
            None,
            None,
        ),
    ],
)
def test_mple(name, model, responses, estimate, se, value):
    net = reference(name)
    fit = pg.mple(model, net, responses=responses and responses(net.nodes), robust=False)
    agrees(fit.summary().estimate, estimate)
    if se:
        agrees(fit.summary().se, se)
    if value:
        agrees(fit.log_pseudolikelihood, value)


def test_potts_mple():
    fit = pg.mple(pg.Potts("y ~ 0 + x1 + x2 + x3 + x4 + x5"), reference("automultinomial_k3"))
    field = [[0.36642, -0.20392, 0.07881, 0.18111, 0.15267], [-0.03175, 0.30089, 0.08515, 0.72202, -0.05640]]
    agrees(fit.params["field"].T, field, 5)
    agrees(fit.params["beta"], 0.69644, 5)
    assert fit.summary().se["beta"] == pytest.approx(0.0368, rel=0.01)  # given only as "about"


@pytest.mark.parametrize(
    ("verb", "options"),
    [
        (pg.nuts, {}),
        pytest.param(pg.nuts, {"likelihood": "exact"}, marks=pytest.mark.study),
        pytest.param(pg.exchange, {}, marks=pytest.mark.study),
    ],
)
def test_endive_posteriors_match_the_exact_mle(verb, options):
    table = verb(ENDIVE, reference("endive"), seed=0, **options).summary()
    within = 0.5 if verb is pg.nuts and not options else 0.15
    assert (np.abs(table.estimate - ENDIVE_MLE) < within * ENDIVE_MLE_SE).all()
    np.testing.assert_allclose(table.se, ENDIVE_MLE_SE, rtol=0.1)


@pytest.mark.parametrize(
    ("name", "model", "estimate", "se", "value"),
    [
        ("endive", ENDIVE, ENDIVE_MLE, ENDIVE_MLE_SE, -1041.566945),
        ("karate", KARATE, KARATE_MLE, KARATE_SE, -12.016023),
        (
            "glasgow_s50",
            Smoking(),
            [-2.052515, 0.261481, -1.047525, -0.638169, 0.819424, 0.660134, -0.403514],
            [1.853830, 0.452584, 0.724775, 0.788216, 0.374451, 0.472234, 1.211955],
            None,
        ),
    ],
)
def test_mle(name, model, estimate, se, value):
    net = reference(name, "arcs.csv", directed=True) if name == "glasgow_s50" else reference(name)
    exact, sampled = pg.mle(model, net), pg.mle(model, net, method="sampled", seed=0)
    agrees(exact.summary().estimate, estimate)
    agrees(exact.summary().se, se)
    assert exact.aic == pytest.approx(2 * len(estimate) - 2 * exact.log_likelihood)
    assert exact.bic == pytest.approx(np.log(len(net)) * len(estimate) - 2 * exact.log_likelihood)
    if value:
        agrees(exact.log_likelihood, value)
    assert (
        np.abs(sampled.summary().estimate - estimate) < np.minimum(0.1 * np.array(se), 4 * sampled.mc_se)
    ).all()
    np.testing.assert_allclose(sampled.summary().se, se, rtol=0.1)
    assert sampled.log_likelihood == pytest.approx(exact.log_likelihood, abs=0.05)


def test_karate_errors_by_summing_over_a_vertex_cover():
    """The last error is listed as 0.393914. Given 14 members the rest are independent, which gives 0.393912."""
    net = reference("karate")
    joined, alone = nx.to_numpy_array(net.to_networkx(), net.ids), np.zeros(len(net), bool)
    for node in np.argsort(joined.sum(axis=1), kind="stable"):
        alone[node] = not joined[node, alone].any()
    cover = np.arange(2 ** (~alone).sum())[:, None] >> np.arange((~alone).sum()) & 1

    def log_z(theta):
        field = theta[0] + theta[1] * joined.sum(axis=1)
        within = (
            cover @ field[~alone] + theta[2] * (cover @ joined[~alone][:, ~alone] * cover).sum(axis=1) / 2
        )
        outside = jax.nn.softplus(field[alone] + theta[2] * (cover @ joined[~alone][:, alone]))
        return jax.nn.logsumexp(within + outside.sum(axis=1))

    with jax.enable_x64(True):
        information = jax.jit(jax.hessian(log_z))(pg.mle(KARATE, net).summary().estimate.to_numpy())
        agrees(np.sqrt(np.diag(np.linalg.inv(information))), KARATE_SE)


def test_directed_statistics():
    found = pg.compile(Smoking(), reference("glasgow_s50", "arcs.csv", directed=True)).statistics()
    np.testing.assert_allclose([*found["field"], found["arcs"], found["mutual"]], [17, 43, 26, 28, 59, 25, 7])


def test_karate_has_no_mple_so_nuts_takes_the_true_likelihood():
    net = reference("karate")
    with pytest.raises(pg.EstimationError, match="separation"):
        pg.mple(KARATE, net)
    posterior = pg.nuts(KARATE, net, seed=0)
    assert posterior.likelihood == "exact"
    np.testing.assert_allclose(posterior.summary().loc["beta", ["estimate", "se"]], [1.5, 0.4], atol=0.05)


def test_sampled_mle_agrees_with_alaamee():
    model = pg.Ising("outcome ~ degree() + binary + continuous", coding="binary")
    table = pg.mle(model, reference("alaam_sim500"), seed=0).summary()
    assert (np.abs(table.estimate - [-7.94, 0.662, 1.359, 1.118, 0.983]) < 0.2 * table.se).all()
    np.testing.assert_allclose(table.se, [0.86, 0.123, 0.321, 0.199, 0.174], rtol=0.1)


@pytest.mark.parametrize("seed", [10, 17, 29, 47])
def test_karate_has_two_modes_but_is_not_refused_as_degenerate(seed):
    """With these seeds, sweeps pass the check of mixing in one mode, or a short sample has no draw near the data."""
    table = pg.mle(KARATE, reference("karate"), method="sampled", seed=seed).summary()
    assert (np.abs(table.estimate - KARATE_MLE) < 0.15 * np.array(KARATE_SE)).all()

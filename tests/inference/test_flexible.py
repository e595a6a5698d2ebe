import tracemalloc

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from scipy import optimize, sparse

import pgmdep as pg
from pgmdep.kernels.neural.sparse_product import SparseMatrix
from tests.data import lattice, published


def model(field, base=pg.Ising, **terms):
    return type("Model", (base,), {"label": "y", "field": field, "beta": pg.Coupling()} | terms)()


def wide(side, columns, base=pg.Ising, density=0.05):
    """Labels that depend on the first five of many sparse columns."""
    net, rng = lattice(side), np.random.default_rng(0)
    words = sparse.hstack(
        [
            sparse.random_array((len(net), n), density=d, rng=rng)
            for n, d in ((5, 0.5), (columns - 5, density))
        ]
    )
    net, slopes = (
        pg.Network(net.nodes.drop(columns="y"), net.edges, arrays={"words": words}),
        np.zeros(columns + 1),
    )
    slopes[1:6] = [2, -2, 2, -2, 1.5]
    params = {"field": slopes if base is pg.Ising else np.c_[2 * slopes, -2 * slopes], "beta": 0.2}
    truth = model(pg.Linear("words"), base, classes=None if base is pg.Ising else range(3))
    return net.with_columns(y=pg.simulate(truth, net, params, warmup=50, seed=0))


@pytest.fixture(scope="module")
def curved():
    net = lattice(40)
    net = net.with_columns(h=np.abs(net.nodes.x) - 0.8 + 0.5 * np.sin(2 * net.nodes.z))
    return net.with_columns(y=pg.simulate(model(pg.Offset("h")), net, {"beta": 0.25}, seed=0))


@pytest.mark.parametrize(
    ("base", "l1", "l2"), [(pg.Ising, 0.004, 0), (pg.Ising, 0, 0.01), (pg.Potts, 0.003, 0.002)]
)
def test_penalised_fits_equal_a_general_optimizer(base, l1, l2):
    net = wide(12, 200, base)
    fit, compiled = (
        pg.mple(model(pg.Linear("words", l1=l1, l2=l2), base), net),
        pg.compile(model(pg.Linear("words"), base), net),
    )
    shape = fit.params["field"].shape

    def unpack(halves):
        values = jnp.subtract(*jnp.split(halves, 2))
        return {"field": values[1:].reshape(shape), "beta": values[0]}

    def objective(halves):
        params, sizes = unpack(halves), jnp.add(*jnp.split(halves, 2))[1:].reshape(shape)
        return (
            l1 * sizes[1:].sum()
            + l2 / 2 * (params["field"][1:] ** 2).sum()
            - compiled.log_pseudolikelihood(params) / len(net)
        )

    with jax.enable_x64(True):
        start, options = np.zeros(2 + 2 * np.prod(shape)), {"ftol": 1e-15, "gtol": 1e-10}
        best = optimize.minimize(
            jax.jit(jax.value_and_grad(objective)),
            start,
            jac=True,
            bounds=optimize.Bounds(0),
            options=options,
        )
        expected = np.asarray(unpack(best.x)["field"])
    np.testing.assert_allclose(fit.params["field"], expected, atol=2e-4)
    np.testing.assert_array_equal(fit.params["field"] == 0, expected == 0)
    assert list(fit.summary().se.dropna().index) == ([] if l1 else ["field[Intercept]", "beta"])


@pytest.mark.parametrize("share", [0, 0.2])
def test_l1_is_chosen_on_validation_without_going_dense(share):
    net = wide(50, 30_000, density=0.001)
    net = net.with_columns(y=net.nodes.y.mask(np.random.default_rng(1).random(len(net)) < share))
    tracemalloc.start()
    fit = pg.mple(model(pg.Linear("words", l1="auto")), net, validation=net.ids % 10 == 0)
    predicted = fit.predict(given=[])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * len(net) * 30_000 / 10
    assert (fit.params["field"][1:6] * [1, -1, 1, -1, 1] > 0.8).all()
    assert (fit.params["field"] == 0).mean() > 0.98
    assert fit.params["beta"] == pytest.approx(0.2, abs=0.06)
    assert 0 < fit.history.validation.argmin() < len(fit.history) - 1
    assert len(predicted) == len(net)


@pytest.mark.study
def test_a_horseshoe_finds_the_few_columns_that_matter():
    posterior = pg.nuts(
        model(pg.Linear("words", prior=pg.Horseshoe())),
        wide(18, 30, density=0.3),
        draws=500,
        chains=2,
        warmup=300,
        target_accept=0.99,
        seed=0,
    )
    slopes = posterior.params["field"][1:]
    np.testing.assert_allclose(slopes[:5], [2, -2, 2, -2, 1.5], atol=0.8)
    unshrunk = pg.mple(model(pg.Linear("words")), posterior.net).params["field"][1:]
    assert np.abs(slopes[5:]).mean() < 0.5 * np.abs(unshrunk[5:]).mean()


@pytest.mark.parametrize("share", [0, 0.3])
def test_an_untuned_mlp_learns_a_curved_field(curved, share):
    net = curved.with_columns(y=curved.nodes.y.mask(np.random.default_rng(0).random(len(curved)) < share))
    fit = pg.mple(model(pg.MLP(["x", "z"])), net)
    alone = fit.predict(pg.Network(curved.nodes, curved.edges[:0]), given=None)
    assert np.corrcoef(np.log(alone[1] / alone[-1]) / 2, curved.nodes.h)[0, 1] > 0.9
    assert fit.params["beta"] == pytest.approx(0.25, abs=0.06)
    assert list(fit.history.columns) == ["train", "validation"]
    assert len(fit.history) < 500


def test_a_linear_function_as_a_field_gives_the_mple(curved):
    term = pg.Field(
        lambda p, x: x @ p["w"] + p["b"], lambda key, x: {"w": jnp.zeros(x.shape[1]), "b": 0.0}, "h"
    )
    fit = pg.mple(model(term), curved, optimizer=optax.adam(0.05), max_steps=400, patience=None)
    exact = pg.mple(pg.Ising("y ~ h"), curved).summary()
    found = [fit.params["field"]["b"], *fit.params["field"]["w"], fit.params["beta"]]
    assert (np.abs(found - exact.estimate) < 0.01 * exact.se).all()


def test_every_verb_supports_or_refuses_a_neural_field(curved):
    net, neural = curved.subgraph(curved.ids[:160]), model(pg.MLP("x + z", hidden=(8, 4)))
    fit = pg.mple(neural, net, max_steps=20)
    own = np.log(fit.fitted().to_numpy()[np.arange(len(net)), (net.nodes.y == 1).astype(int)])
    compiled = pg.compile(neural, net)
    np.testing.assert_allclose(compiled.pointwise(fit.params), own, atol=1e-5)
    assert fit.log_pseudolikelihood == pytest.approx(own.sum())
    assert np.abs(jax.grad(compiled.log_pseudolikelihood)(fit.params)["field"][0]["weight"]).max() > 0
    shares = (pg.simulate(neural, net, fit.params, draws=2000, seed=0) == 1).mean("draw")
    np.testing.assert_allclose(shares, fit.predict(given=None, method="exact")[1], atol=0.05)
    assert np.isfinite(pg.log_partition(neural, net, fit.params).value)
    assert pg.effects(fit, {"x": 1}, seed=0).se.isna().all()
    for verb in (pg.mle, pg.nuts, pg.exchange):
        with pytest.raises(pg.ModelError, match="neural or penalised field 'field'"):
            verb(neural, net)


def test_the_sparse_product_and_its_gradient_equal_the_dense_ones():
    matrix = sparse.random_array((30, 20), density=0.4, rng=0, format="csr")
    product, dense = SparseMatrix.of(matrix, (32, 20), True), np.arange(60.0, dtype=np.float32).reshape(20, 3)
    np.testing.assert_allclose((product @ jnp.asarray(dense))[:30], matrix @ dense, rtol=1e-5)
    with jax.enable_x64(True):
        dropped = jax.device_put(product).dropped(np.uint64(3), 0.5)
        kept = dropped @ jnp.eye(20)
        np.testing.assert_allclose(
            jax.grad(lambda w: (dropped @ w).sum())(jnp.ones((20, 1)))[:, 0], kept.sum(axis=0), rtol=1e-5
        )
    assert 0.35 < np.count_nonzero(kept) / matrix.nnz < 0.65


@pytest.mark.parametrize("missing", ["impute", "ignore"])
def test_the_coupling_lifts_an_untuned_mlp_on_cora(missing):
    class Topics(pg.Potts):
        label = "label"
        field = pg.MLP("features")
        beta = pg.Coupling(normalize="symmetric")

    net = published("cora")
    split, labels = net.nodes.split_0, net.nodes.label
    seen = net.with_columns(label=labels.where(split.isin(["train", "validation"])))

    def accuracy(model):
        guesses = (
            pg.mple(model, seen, validation=split == "validation", missing=missing).predict().idxmax(axis=1)
        )
        return (guesses.reindex(net.ids) == labels)[split == "test"].mean()

    assert accuracy(Topics()) - 0.08 > accuracy(type("Alone", (Topics,), {"beta": None})()) > 0.72

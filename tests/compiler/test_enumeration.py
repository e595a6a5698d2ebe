import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.flatten_util import ravel_pytree

import pgmdep as pg
from tests.data import lattice
from tests.oracle import CASES, slope


@pytest.mark.parametrize("seed", [1, 2])
@pytest.mark.parametrize("name", CASES)
def test_conditionals_equal_enumeration(name, seed):
    case = CASES[name](seed)
    expected = [case.conditional(case.params, case.labels, node)[k] for node, k in enumerate(case.labels)]
    compiled = pg.compile(case.model, case.graph)
    with jax.enable_x64(True):
        np.testing.assert_allclose(compiled.pointwise(case.params), expected, atol=1e-10)
        assert float(compiled.log_pseudolikelihood(case.params)) == pytest.approx(sum(expected), abs=1e-10)


@pytest.mark.parametrize("name", ["centered", "compatibility", "binary templates"])
def test_responses_keep_their_conditionals(name):
    case = CASES[name](3)
    expected = [case.conditional(case.params, case.labels, node)[case.labels[node]] for node in (0, 3)]
    compiled = pg.compile(case.model, case.graph, responses=[3, 0])
    assert list(compiled.responses) == [0, 3]
    np.testing.assert_allclose(compiled.pointwise(case.params), expected, atol=1e-5)


@pytest.mark.parametrize("name", [name for name in CASES if "centered" not in name])
def test_statistics_are_the_slope_of_the_energy(name):
    case = CASES[name](1)
    found = np.concatenate(
        [np.ravel(value) for value in pg.compile(case.model, case.graph).statistics().values()]
    )
    np.testing.assert_allclose(found, slope(lambda p: case.energy(p, case.labels), case.params), atol=1e-7)


@pytest.mark.parametrize("order", [(False, True), (True, False)])
def test_transformations_follow_the_callers_precision(order):
    case = CASES["centered"](1)
    compiled = pg.compile(case.model, case.graph)
    expected = slope(
        lambda p: sum(case.conditional(p, case.labels, i)[k] for i, k in enumerate(case.labels)), case.params
    )
    for double in order:
        with jax.enable_x64(double):
            batch = jax.tree.map(lambda value: jnp.stack([value, value]), case.params)
            gradient = jax.jit(jax.vmap(jax.grad(compiled.log_pseudolikelihood)))(batch)
            assert gradient["beta"].dtype == (np.float64 if double else np.float32)
            found = ravel_pytree([gradient["field"][0], gradient["beta"][0]])[0]
            np.testing.assert_allclose(found, expected, atol=1e-7 if double else 1e-4)


@pytest.mark.parametrize(
    "model", [pg.Ising("y ~ 1"), pg.Ising("y ~ 1", coding="centered"), pg.Potts("y ~ 1")]
)
@pytest.mark.parametrize("field", [-800.0, 800.0])
def test_huge_fields_stay_finite(model, field):
    compiled = pg.compile(model, lattice(5))
    value, gradient = jax.value_and_grad(compiled.log_pseudolikelihood)(
        {"field": jnp.array([field]), "beta": 0.3}
    )
    assert np.isfinite([value, gradient["beta"], gradient["field"][0]]).all()


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"beta": 1}, "lacks 'field'"),
        ({"field": [1, 2, 3], "beta": 1}, r"shape \(3,\), but needs \(2,\)"),
        ({"field": [1, 2], "beta": 1, "gamma": 2}, "'gamma'"),
        ({"field": [1, np.nan], "beta": 1}, r"field\[x\]"),
        ({"field": {"Intercept": 1, "w": 2}, "beta": 1}, "'w'"),
    ],
)
def test_wrong_params_are_named(params, message):
    with pytest.raises(pg.ModelError, match=message):
        pg.compile(pg.Ising("y ~ x"), lattice(5)).log_pseudolikelihood(params)


def test_a_compatibility_may_be_given_as_its_table():
    case = CASES["compatibility"](1)
    compiled, table = pg.compile(case.model, case.graph), [[0, 0, 0], [0, 0.3, -0.8], [0, -0.8, 0.4]]
    assert compiled.log_pseudolikelihood(case.params | {"pairs": table}) == compiled.log_pseudolikelihood(
        case.params
    )

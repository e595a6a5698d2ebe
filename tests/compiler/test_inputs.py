import networkx as nx
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import pgmdep as pg
from tests.data import lattice, network

MODEL = pg.Ising("y ~ x")


@pytest.fixture(scope="module")
def net():
    return lattice()


def same_fit(one, other):
    np.testing.assert_allclose(one.summary(), other.summary(), rtol=1e-7, atol=1e-10)


def with_template(function, family=None, **options):
    terms = {
        "label": "y",
        "coding": "spin",
        "feature": pg.template(family or pg.Edges(), **options)(function),
    }
    return type("Model", (pg.Ising,), terms)()


@pytest.mark.parametrize(
    "values", [(False, True), (0, 1), (0.0, 1.0), ("no", "yes"), "categorical", "nullable"]
)
def test_any_spelling_of_labels_gives_one_fit(net, values):
    high = net.nodes.y == 1
    if values == "categorical":
        labels = pd.Categorical(np.where(high, "high", "low"), ["low", "unused", "high"])
    else:
        labels = high.astype("Int64") if values == "nullable" else np.array(values)[high.astype(int)]
    same_fit(pg.mple(MODEL, net.with_columns(y=labels)), pg.mple(MODEL, net))


def test_classes_set_the_reference(net):
    flipped = pg.mple(pg.Ising("y ~ x", classes=[1, -1]), net)
    np.testing.assert_allclose(flipped.params["field"], -pg.mple(MODEL, net).params["field"])


@pytest.mark.parametrize(
    ("model", "labels", "message"),
    [
        (MODEL, ["a"] * 4, "1 distinct value: 'a'"),
        (MODEL, ["a", "b", "c", "a"], "'a', 'b', 'c'"),
        (pg.Potts("y ~ 1"), [0.5, 0.25, 1.5, 2.0], "continuous: 0.25, 0.5"),
        (pg.Potts("y ~ 1"), ["yes", "Yes", "no", "yes "], "case or spaces"),
        (pg.Potts("y ~ 1"), ["a", 1, "b", 2], "mixes types"),
        (pg.Ising("y ~ 1", classes=["a", "b"]), ["a", "b", "c", "a"], "holds 'c'"),
        (pg.Ising("w ~ 1"), [0, 1, 0, 1], "no column 'w'"),
    ],
)
def test_bad_labels_are_listed(model, labels, message):
    with pytest.raises(pg.DataError, match=message):
        pg.mple(model, network(nx.path_graph(4), x=0.0, y=pd.Series(labels)))


@pytest.mark.parametrize("bad", [np.nan, np.inf])
@pytest.mark.parametrize("formula", ["x", "x:z", "scale(x)"])
def test_a_bad_covariate_is_named_with_its_node(net, bad, formula):
    spoiled, model = net.with_columns(x=net.nodes.x.where(net.ids != 17, bad)), pg.Ising(f"y ~ {formula}")
    with pytest.raises(pg.DataError, match=r"'x' is (nan|inf) at node 17.*responses="):
        pg.mple(model, spoiled)
    np.testing.assert_allclose(
        *(pg.mple(model, one, responses=net.ids != 17).fitted() for one in (spoiled, net))
    )
    same_fit(pg.mple(pg.Ising("y ~ z"), spoiled), pg.mple(pg.Ising("y ~ z"), net))


def test_a_transform_that_gives_nan_is_refused(net):
    with pytest.raises(pg.DataError, match=r"np.log\(x\)' is nan at node"):
        pg.mple(pg.Ising("y ~ np.log(x)"), net)


def test_a_bad_weight_is_named_with_its_nodes(net):
    edges = net.edges.assign(weight=1.0)
    edges.loc[0, "weight"] = np.nan
    with pytest.raises(pg.DataError, match=r"nodes 0, 1 .*'weight'.*responses="):
        pg.mple(MODEL, pg.Network(net.nodes, edges))
    rest = net.ids[2:]
    same_fit(
        pg.mple(MODEL, pg.Network(net.nodes, edges), responses=rest), pg.mple(MODEL, net, responses=rest)
    )


@pytest.mark.parametrize("normalize", [None, "max", "symmetric"])
def test_isolated_nodes_and_components_give_no_nan(net, normalize):
    class Model(pg.Ising):
        label = "y"
        field = pg.Linear("x + neighbor_mean(z)")
        beta = pg.Coupling(normalize=normalize)

    fit = pg.mple(Model(), pg.Network(net.nodes, net.edges.sample(frac=0.35, random_state=0)))
    assert np.isfinite(fit.summary()).all(axis=None)
    assert np.isfinite(fit.fitted()).all(axis=None)


def test_awkward_column_names(net):
    renamed = net.with_columns(degree=net.nodes.x, **{"soil water": net.nodes.x})
    for formula in ("degree", "`soil water`", "I(degree)", "I(`soil water`)"):
        same_fit(pg.mple(pg.Ising(f"y ~ {formula}"), renamed), pg.mple(MODEL, net))
    for formula in ("degree()", "degree + degree()"):
        same_fit(
            pg.mple(pg.Ising(f"y ~ {formula}"), renamed),
            pg.mple(pg.Ising(f"y ~ {formula.replace('degree +', 'x +')}"), net),
        )
    with pytest.raises(pg.ModelError, match="'degree' is both a column and a function"):
        pg.mple(pg.Ising("y ~ degree:degree()"), renamed)


@pytest.mark.parametrize("name", ["label", "chain", "draw", "coding"])
def test_reserved_term_names(name):
    with pytest.raises(pg.ModelError, match=repr(name)):
        type("Model", (pg.Ising,), {name: pg.Coupling()})


def test_formula_order_factors_and_arrays(net):
    nodes = net.nodes.assign(soil=np.resize(["sand", "clay", "loam"], len(net)))
    matrix = nodes[["x", "z"]].to_numpy()
    rich = pg.Network(nodes, net.edges, arrays={"dense": matrix, "thin": sparse.csr_array(matrix)})
    names = pg.compile(pg.Ising("y ~ x:z + soil + x"), rich).names["field"]
    assert names == [f"field[{name}]" for name in ("Intercept", "x:z", "soil[T.loam]", "soil[T.sand]", "x")]
    for array in ("dense", "thin"):
        same_fit(pg.mple(pg.Ising(f"y ~ {array} + soil"), rich), pg.mple(pg.Ising("y ~ x + z + soil"), rich))


@pytest.mark.parametrize("formula", ["y", "neighbor_mean(y)", "neighbor_mean('y')", "x:y"])
def test_the_label_is_no_covariate(net, formula):
    with pytest.raises(pg.ModelError, match="cannot also be a covariate"):
        pg.mple(pg.Ising(f"y ~ {formula}"), net)


def test_numbers_stored_as_text_do_not_become_a_factor(net):
    with pytest.raises(pg.DataError, match=r"numbers as text: 'n\.d\.'"):
        pg.mple(MODEL, net.with_columns(x=net.nodes.x.astype(str).where(net.ids != 3, "n.d.")))


def test_terms_are_inherited_and_removed():
    class Base(pg.Ising):
        label = "y"
        field = pg.Linear("x")
        beta = pg.Coupling()

    class Independent(Base):
        beta = None
        more = pg.Linear("0 + z")

    assert list(Independent().terms) == ["field", "more"]


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda self, y, x: y[0] * x["x"][1], "ordered=True"),
        (lambda self, y, x: 1.0 if y[0] == y[1] else 0.0, "jnp.where"),
        (lambda self, y, x: y[0] * y[1] if x["x"][0] > 0 else 0.0, "jnp.where"),
        (lambda self, y, x: y[0] * y[1] * y[2], "out of bounds"),
        (lambda self, y, x: y[0] * y[1] * x["age"].sum(), "no column 'age'"),
        (lambda self, y, x: y[0] * y[1] * (x.edge("direction") == "up"), "'up'"),
        (lambda self, y, x: y[0] * y[1] * x["x"].sum() ** 0.5, "NaN or infinite"),
        (lambda self, y, x: y[:, None] * y, "number or a vector"),
    ],
)
def test_faulty_templates(net, function, message):
    with pytest.raises(pg.Error, match=message):
        pg.compile(with_template(function), net)


def test_a_template_needs_a_stated_coding():
    class Model(pg.Ising):
        feature = pg.template(pg.Edges())(lambda self, y, x: y[0] * y[1])

    with pytest.raises(pg.ModelError, match="coding"):
        Model()


def test_too_many_stars_are_refused_at_once():
    star = pg.Network(
        pd.DataFrame({"y": np.arange(100_001) % 2}), pd.DataFrame({"source": 0, "target": range(1, 100_001)})
    )
    with pytest.raises(pg.ModelError, match=r"166,661,666,700,000 stars.*GB.*degree\(\)"):
        pg.compile(with_template(lambda self, y, x: y.prod(), pg.Stars(3)), star)


def test_several_relations_need_a_name(net):
    two = pg.Network(net.nodes, dict(list(net.edges.groupby("direction", observed=True))))
    with pytest.raises(pg.DataError, match="Name the relation"):
        pg.mple(MODEL, two)

    class Named(pg.Ising):
        label = "y"
        across = pg.Coupling("(0, 1)")
        down = pg.Coupling("(1, 0)")

    class ByLevel(pg.Ising):
        label = "y"
        beta = pg.Coupling(by="direction")

    same_fit(pg.mple(Named(), two), pg.mple(ByLevel(), net))


def test_small_integers_do_not_overflow(net):
    model, height = pg.Ising("y ~ a + I(a**2) + a:b"), (net.nodes.x * 300 + 1500).round()
    same_fit(
        *(
            pg.mple(model, net.with_columns(a=height.astype(kind), b=(net.ids % 90).astype(kind)))
            for kind in ("int16", float)
        )
    )


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("x^2", r"I\(x\*\*2\)"),
        (".", "List the columns"),
        ("offset(z)", "pg.Offset"),
        ("(1|z)", "random effects"),
        ("1|z", "pg.Random"),
        ("age", r"'\.'.*C\(age\)"),
    ],
)
def test_habits_from_other_tools_get_advice(net, formula, message):
    with pytest.raises(pg.Error, match=message):
        pg.mple(
            pg.Ising(f"y ~ {formula}"),
            net.with_columns(age=np.resize(["13", "14", "15", "16", "."], len(net))),
        )


def test_powers_of_sums_and_python_operators_are_no_slips(net):
    np.testing.assert_allclose(
        *(pg.mple(pg.Ising(f"y ~ {f}"), net).fitted() for f in ("(x + z)**2", "x * z"))
    )
    assert len(pg.compile(pg.Ising("y ~ I((x > 0) | (z**2 > 1)) + {x**2}"), net).names["field"]) == 3


def test_a_formula_in_place_of_a_term():
    with pytest.raises(pg.ModelError, match=r"pg.Linear\('x'\)"):
        type("Model", (pg.Ising,), {"field": "x"})


@pytest.mark.parametrize("value", ["oak", 0])
def test_a_label_compared_with_what_it_never_is(net, value):
    with pytest.raises(pg.ModelError, match="sees the classes as"):
        pg.compile(with_template(lambda self, y, x: (y[0] == y[1]) & (y[0] != value)), net)

"""The pooled terms' columns and priors, against their definitions."""

import jax
import numpy as np
import numpyro.distributions as dist
import pytest
from numpyro import handlers
from scipy import stats

import pgmdep as pg
from pgmdep.compiler.coefficients import hierarchies
from pgmdep.compiler.lower import lower_observed
from pgmdep.storage.fingerprint import prior_fingerprint, priors_match


@pytest.fixture(autouse=True)
def double_precision():
    with jax.enable_x64(True):
        yield


@pytest.fixture(scope="module")
def net():
    rng = np.random.default_rng(0)
    row, column = np.indices((4, 6))
    columns = {"u": row, "v": column, "site": column // 2, "half": row // 2, "x": rng.normal(size=row.shape)}
    return pg.Network.from_lattice(columns | {"y": (row + column) % 2, "k": (row * column) % 3})


def model(base=pg.Ising, **attributes):
    return type("Model", (base,), {"label": "y" if base is pg.Ising else "k"} | attributes)()


def layout_of(model, net):
    return lower_observed(model, net).ground.layout


def prior_of(model, net):
    [prior] = hierarchies(layout_of(model, net).blocks).values()
    return prior


def run(prior, **sites):
    with handlers.trace() as trace, handlers.substitute(data=sites):
        return np.asarray(prior()), trace


def test_random_effects_add_to_the_field(net):
    effects = np.arange(12).reshape(6, 2) / 10
    compiled = pg.compile(model(site=pg.Random(["half", "site"], "x")), net)
    assert compiled.names["site"][:3] == ["site[0:0, Intercept]", "site[0:0, x]", "site[0:1, Intercept]"]
    nodes = net.nodes
    own = effects[3 * nodes.half + nodes.site]
    field = own[:, 0] + own[:, 1] * nodes.x
    expected = -np.log1p(np.exp(-2 * field * (2 * nodes.y - 1)))
    np.testing.assert_allclose(compiled.pointwise({"site": effects}), expected)


def test_effects_have_the_stated_sd_between_any_two_classes(net):
    prior = prior_of(model(pg.Potts, site=pg.Random("site", prior={"sd": 0.7})), net)
    assert min(prior.information) > 0
    images = [run(prior, site_raw=unit.reshape(prior.shape)) for unit in np.eye(6)]
    variances = np.ravel(images[0][1]["site_raw"]["fn"].variance)
    jacobian = np.array([value.ravel() for value, _ in images])
    expected = 0.7**2 * np.kron(np.eye(3), [[1, 0.5], [0.5, 1]])
    np.testing.assert_allclose(jacobian.T * variances @ jacobian, expected, atol=1e-12)


@pytest.mark.parametrize("law", [None, dist.Uniform(0.1, 3.0)])
def test_hyperpriors_are_normalised_in_the_users_units(net, law):
    prior = prior_of(model(site=pg.Random("site", prior=law and {"sd": law})), net)
    _, trace = run(prior, site_sd_raw=np.array([0.8]), site_raw=np.zeros(prior.shape))
    sd = float(trace["site_sd"]["value"])
    expected = stats.uniform(0.1, 2.9) if law else stats.halfnorm(scale=1.5 / 2)
    found = trace["site_sd_raw"]["fn"].log_prob(np.array([0.8]))
    np.testing.assert_allclose(np.exp(found), expected.pdf(sd) * sd / 0.8)


@pytest.mark.parametrize("term", [pg.Random("site", "0 + x"), pg.Smooth("u", "v", waves=6)], ids=repr)
def test_default_priors_do_not_depend_on_units_or_coding(net, term):
    nodes = net.nodes
    rescaled = net.with_columns(x=nodes.x * 1e4, u=nodes.u * 1e3 + 5e6, v=nodes.v * 1e3)
    found = []
    for each, data in ((model(term=term), net), (model(term=term, coding="binary"), rescaled)):
        layout = layout_of(each, data)
        values, densities = prior_fingerprint(layout).transpose(1, 0, 2)
        params = {"term": values[0]}
        found.append([*densities.ravel(), *pg.compile(each, data).pointwise(params)])
    np.testing.assert_allclose(*found, rtol=1e-8)


@pytest.mark.parametrize(("shape", "waves", "length"), [((200,), 60, 15.0), ((41, 41), 300, 6.0)])
def test_a_smooth_field_has_the_matern_correlation(shape, waves, length):
    places = np.indices(shape).reshape(len(shape), 1, -1)
    columns = dict(zip("uv", places))
    net = pg.Network.from_lattice(columns | {"y": places[0] % 2})
    term = pg.Smooth(*columns, waves=waves, prior={"sd": 0.5, "length": length})
    ground = lower_observed(model(trend=term), net).ground
    prior = hierarchies(ground.layout.blocks)["trend"]
    amplitudes = prior.fresh({}, np.eye(waves).reshape(waves, *prior.shape))
    fields = amplitudes.reshape(waves, waves) @ np.array(ground.field.columns)
    np.testing.assert_allclose(fields.mean(axis=1), 0, atol=1e-12)
    assert np.sqrt((fields**2).sum(axis=0).mean()) == pytest.approx(0.5, rel=0.02)

    # Differences do not see the mean that was taken off, nor in the middle the faces of the box.
    middle = len(net) // 2
    steps = np.arange(3, 16)
    variogram = ((fields[:, middle + steps] - fields[:, [middle]]) ** 2).sum(axis=0)
    scaled = np.sqrt(5) * steps / length
    expected = 1 - (1 + scaled + scaled**2 / 3) * np.exp(-scaled)
    np.testing.assert_allclose(variogram / variogram[-1], expected / expected[-1], atol=0.02)


def test_edges_across_levels_are_not_pooled(net):
    beta = pg.Coupling(by="site", pool=True, prior={"between": dist.Normal(), "sd": 0.1})
    [block] = layout_of(model(beta=beta), net).blocks
    assert block.names == ["beta[0]", "beta[1]", "beta[2]", "beta[between]"]
    assert [positions.ravel().tolist() for positions, _ in block.priors] == [[0, 1, 2], [3]]


def test_equal_priors_share_compiled_code(net):
    first, same, other = (
        prior_of(model(site=pg.Random("site", prior={"sd": dist.HalfNormal(scale)})), net)
        for scale in (1, 1, 2)
    )
    assert len({first, same, other}) == 2
    assert first == same


def test_a_file_does_not_depend_on_the_guess_of_information(net, monkeypatch):
    sites = model(site=pg.Random("site"))
    saved = prior_fingerprint(layout_of(sites, net))
    monkeypatch.setattr("pgmdep.compiler.terms.pooling._INFORMATION_PER_RESPONSE", 0.01)
    assert priors_match(layout_of(sites, net), saved)
    assert not priors_match(layout_of(model(site=pg.Random("site", prior={"sd": 1})), net), saved)


@pytest.mark.parametrize("verb", [pg.mple, pg.mle, lambda *given: pg.mple(*given, distributed=True)])
@pytest.mark.parametrize(
    "term", [pg.Random("site"), pg.Smooth("u"), pg.Coupling(by="site", pool=True)], ids=repr
)
def test_point_estimators_name_nuts(net, verb, term):
    with pytest.raises(pg.ModelError, match=r"'term'.*pg\.nuts"):
        verb(model(term=term), net)


@pytest.mark.parametrize(
    ("formula", "lines"),
    [
        ("x + (1 | site)", 'field = pg.Linear("x"); site = pg.Random("site").'),
        ("(x|site)", 'field = pg.Linear("1"); site = pg.Random("site", "1 + x").'),
        ("x + (0 + x | site) - 1", 'pg.Linear("x - 1"); site = pg.Random("site", "0 + x").'),
        ("(1 | a/b) + I(u | v)", 'pg.Linear("I(u | v)"); a = pg.Random("a"); a_b = pg.Random(["a", "b"]).'),
        ("(1 | class) + (x - 1 || class)", 'class_effect = pg.Random("class"); class_slope = pg.Random('),
    ],
)
def test_a_bar_gets_the_lines_to_write(formula, lines):
    with pytest.raises(pg.ModelError) as error:
        pg.Ising(f"y ~ {formula}")
    assert lines in str(error.value)


@pytest.mark.parametrize(
    ("terms", "message"),
    [
        (lambda: {"a": pg.Smooth("u", "one")}, "'one' is constant"),
        (lambda: {"a": pg.Smooth("u", "text")}, "'text' must hold numbers"),
        (lambda: {"a": pg.Smooth("gap")}, "'gap' is nan at node 0"),
        (lambda: {"a": pg.Smooth("u", "v", "x", "site")}, "one to three"),
        (lambda: {"a": pg.Random("gap")}, "'gap' is nan at node 0"),
        (lambda: {"a": pg.Random("site", "0")}, "must give columns"),
        (lambda: {"a": pg.Random("site", prior=dist.Normal())}, "as a dict"),
        (lambda: {"a": pg.Random("site", prior={"length": 1})}, "found 'length'"),
        (lambda: {"a": pg.Random("site", prior={"sd": dist.Normal()})}, "allows negative"),
        (lambda: {"a": pg.Random("site", prior={"sd": 0})}, "positive number"),
        (lambda: {"a": pg.Random("site", prior={"sd": dist.HalfNormal(np.ones(3))})}, "must be a scalar"),
        (lambda: {"a": pg.Random("site"), "a_sd": pg.Linear("x")}, "parameter of 'a'"),
        (lambda: {"a": pg.Coupling(pool=True)}, "needs by="),
        (lambda: {"a": pg.Coupling(by="site", pool=True, bounds=(0, None))}, r"a\[0\] is pooled"),
        (lambda: {"a": pg.Coupling(by="site", pool=True, fixed={1: 0})}, r"a\[1\] is pooled"),
    ],
)
def test_bad_input_is_named(net, terms, message):
    net = net.with_columns(one=1, text=net.nodes.site.astype(str), gap=net.nodes.v.where(net.ids > 0))
    with pytest.raises(pg.Error, match=message):
        pg.compile(model(**terms()), net)

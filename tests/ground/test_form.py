"""What the ground form holds as data, each against enumeration."""

import re
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import jax
import networkx as nx
import numpy as np
import pandas as pd
import pytest
from scipy import sparse, special

import pgmdep as pg
from pgmdep.compiler.coefficients import read_params
from pgmdep.compiler.lower import lower_generative
from pgmdep.compiler.outcomes import Outcomes
from pgmdep.ground.copies import copy_layers
from pgmdep.ground.labels import Labels
from pgmdep.ground.variables import Variables
from pgmdep.inference import budgets
from pgmdep.inference.latent.law import HiddenLaw
from pgmdep.inference.latent.leave_one_out import mean_chances
from pgmdep.kernels.codings.lookup import energy_at
from pgmdep.kernels.conditional import changes
from pgmdep.kernels.elimination.exact import Elimination
from tests.data import lattice, network
from tests.oracle import CASES

STATUS = Path("/proc/self/status")


def lowered(case):
    problem = lower_generative(case.model, case.net)
    theta = problem.ground.layout.to_internal(read_params(problem.ground, case.params))
    return problem.ground, problem.labels, theta


def marginals_of(table):
    chances = special.softmax(table)
    return [np.moveaxis(chances, axis, 0).reshape(len(chances), -1).sum(axis=1) for axis in range(table.ndim)]


def exact_marginals(ground, labels, theta):
    with jax.enable_x64(True):
        return HiddenLaw(ground, labels).marginals(theta[None], "exact", np.random.default_rng(0))[0]


@pytest.mark.parametrize("name", ["centered", "class templates"])
def test_evidence_tilts_the_hidden_labels(name):
    case = CASES[name](1)
    ground, labels, theta = lowered(case)
    evidence = np.random.default_rng(0).normal(size=(case.classes - 1, len(case.graph)))
    table = case.table()
    for ratios, classes in zip(evidence.T, np.indices(table.shape)):
        table = table + np.append(0, ratios)[classes]
    found = exact_marginals(ground, replace(labels, evidence=evidence), theta)
    np.testing.assert_allclose(found, marginals_of(table), atol=1e-10)


@pytest.mark.parametrize("exact_cost", [np.inf, 0])
def test_leaving_one_out_heeds_the_evidence_and_the_models_own_law_does_not(exact_cost, monkeypatch):
    monkeypatch.setattr(budgets, "EXACT_PREDICTION_COST", exact_cost)
    case = CASES["spin"](1)
    ground, labels, theta = lowered(case)
    evidence = np.zeros((1, len(case.graph)))
    evidence[0, 0] = 3
    labels = Labels(np.array([-1, *case.labels[1:]], np.int8), labels.modelled, evidence)
    table = case.table()
    tilted = table + 3 * np.indices(table.shape)[0]
    expected = []
    for node in range(1, table.ndim):
        given = tuple(slice(None) if other in (0, node) else y for other, y in enumerate(case.labels))
        expected.append(special.softmax(tilted[given]).sum(axis=0))
    with jax.enable_x64(True):
        found = mean_chances(ground, labels, theta[None], np.random.default_rng(0))
        own = Elimination(energy_at(ground, labels, theta)).marginals(theta)
    np.testing.assert_allclose(found, expected, atol=1e-9 if exact_cost else 0.02)
    np.testing.assert_allclose(own, marginals_of(table), atol=1e-10)


def test_copies_of_one_structure_are_independent():
    case = CASES["levels"](1)
    ground, labels, theta = lowered(case)
    free = np.array([[1, 1, 1, 1, 1, 1, 1], [1, 1, 1, 0, 0, 0, 0]], bool)
    copies = copy_layers(
        ground, replace(labels, values=np.array(case.labels, np.int8)), sparse.csr_array(free)
    )
    unknown = np.where(copies.labels.modelled, -1, copies.labels.values).astype(np.int8)
    found = exact_marginals(copies.ground, replace(copies.labels, values=unknown), theta)
    table = case.table()
    expected = marginals_of(table) + marginals_of(table[(..., *case.labels[3:])])
    np.testing.assert_allclose(found, expected, atol=1e-10)


def test_a_label_can_live_on_some_nodes_only(monkeypatch):
    class Model(pg.MarkovNetwork):
        label = ("a", "b")
        classes = (0, 1)
        of_a = pg.Linear("0 + x", label="a")
        among_b = pg.Coupling(label="b")
        both = pg.template(pg.Nodes())(lambda self, y, x: y["a"][0] * y["b"][0])

    a_nodes, b_nodes = np.array([0, 1, 3]), np.array([1, 2, 3])
    monkeypatch.setattr(Outcomes, "variables", lambda *_: Variables.over([a_nodes, b_nodes], (2, 2), 4))
    net = network(nx.path_graph(4), x=[0.3, -1.0, np.nan, 2.0])
    a0, a1, a3, b1, b2, b3 = np.indices((2,) * 6)
    table = 0.5 * (0.3 * a0 - a1 + 2 * a3) + 0.7 * ((b1 == b2) * 1 + (b2 == b3)) - 0.4 * (a1 * b1 + a3 * b3)
    found = pg.log_partition(Model(), net, {"of_a": [[0.5]], "among_b": 0.7, "both": -0.4})
    assert found.value == pytest.approx(special.logsumexp(table))


class ByTie(pg.Ising):
    beta = pg.Coupling(by="tie")


def with_ties(net, levels, **options):
    ties = np.random.default_rng(0).integers(levels, size=len(net.edges))
    return pg.Network(net.nodes, net.edges.assign(tie=ties), **options)


@pytest.mark.parametrize("directed", [False, True])
def test_a_sparse_design_of_many_levels_equals_the_dense_one(directed, monkeypatch):
    net = lattice(30)
    back = net.edges[::3].rename(columns={"source": "target", "target": "source"})
    edges = pd.concat([net.edges, back]) if directed else net.edges
    net = with_ties(pg.Network(net.nodes, edges, directed=directed), 20, directed=directed)
    found = pg.mple(ByTie("y ~ x"), net)
    monkeypatch.setattr(changes, "_MOST_DENSE_LEVELS", np.inf)
    expected = pg.mple(ByTie("y ~ x"), net)
    np.testing.assert_allclose(found.summary(), expected.summary(), atol=1e-9)
    np.testing.assert_allclose(found.cov, expected.cov, atol=1e-12)


def print_peak_memory():
    rng = np.random.default_rng(0)
    net = pg.Network.from_lattice({"x": rng.normal(size=(300, 300)), "y": rng.integers(2, size=(300, 300))})
    for levels in (1, 1000):
        pg.mple(ByTie("y ~ x"), with_ties(net, levels))
        print(re.search(r"VmHWM:\s*(\d+)", STATUS.read_text())[1])


@pytest.mark.skipif(not STATUS.exists(), reason="reads a process's peak memory as Linux gives it")
@pytest.mark.study
def test_a_thousand_levels_take_at_most_twice_the_memory_of_one():
    program = "from tests.ground.test_form import print_peak_memory; print_peak_memory()"
    output = subprocess.check_output([sys.executable, "-c", program], cwd=Path(__file__).parents[2])
    one, thousand = map(int, output.split())
    assert thousand < 2 * one

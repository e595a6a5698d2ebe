import json
import os
import re
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from scipy import ndimage, optimize, special

from tests.verbs.grids import king_lattice


def launch(*arguments, **variables):
    command = [sys.executable, "-m", "tests.verbs.worker", *map(str, arguments)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen(
        command, cwd=Path(__file__).parents[2], env=os.environ | {"JAX_PLATFORMS": "cpu"} | variables, **pipes
    )


def finish(*processes):
    try:
        return [(*process.communicate(timeout=150), process.returncode) for process in processes]
    finally:
        for process in processes:
            process.kill()


def two_processes(task):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    return finish(*(launch(task, port, rank) for rank in (0, 1)))


def report(outcome):
    assert outcome[2] == 0, outcome[1]
    return json.loads(outcome[0].splitlines()[-1])


def pairwise_mple():
    """The estimate of `y ~ x` on the workers' lattice, as a conditional logit on the counts of neighbours."""
    grids = king_lattice()
    own = grids["y"][..., None] == np.arange(3)
    ring = np.array([[1, 1, 1], [1, 0, 1], [1, 1, 1]])
    counts = ndimage.convolve(own.astype(int), ring[..., None], mode="constant")

    def loss(theta):
        intercepts, slopes = np.pad(theta[:4].reshape(2, 2), ((0, 0), (1, 0)))
        logits = intercepts + slopes * grids["x"][..., None] + theta[4] * counts
        return -special.log_softmax(logits, axis=-1)[own].sum()

    return optimize.minimize(loss, np.zeros(5), jac="3-point", tol=1e-7).x


def test_devices_and_processes_give_the_answers_of_one():
    alone, devices = map(report, finish(launch("report"), launch("report", JAX_NUM_CPU_DEVICES="4")))
    first, second = map(report, two_processes("report"))
    assert all(np.isfinite(values).all() for values in alone.values())
    np.testing.assert_allclose(np.array(alone["pairs"])[:, 0], pairwise_mple(), atol=1e-6, rtol=0)
    for name in alone:
        within = 0.01 if name in ("chains", "spreads") else 1e-8  # NUTS amplifies differences of rounding
        np.testing.assert_allclose(devices[name], alone[name], atol=within, rtol=0, err_msg=name)
    assert first == second
    for name in ("templates", "pairs"):
        np.testing.assert_allclose(first[name], alone[name], atol=1e-8, rtol=0, err_msg=name)
    for name in ("widened", "clustered"):  # whose block sums are in single precision
        np.testing.assert_allclose(first[name], alone[name], rtol=1e-5, err_msg=name)
    np.testing.assert_allclose(first["chains"], alone["chains"], atol=0.01)
    beta, se = alone["pairs"][-1][:2]
    for found in (alone, first):
        assert np.mean(found["chains"]) == pytest.approx(beta, abs=0.12 * se)
        assert np.mean(found["spreads"]) == pytest.approx(se, rel=0.1)
        assert len(set(found["chains"])) == 4
        assert len(set(map(tuple, found["draws"]))) == 8


def test_the_default_device_is_the_only_one_used():
    (outcome,) = finish(launch("default_device", JAX_NUM_CPU_DEVICES="4"))
    assert report(outcome) == [2]


@pytest.mark.study
def test_the_survivor_of_a_killed_process_ends_with_an_error():
    (output, errors, status), (_, _, killed) = two_processes("dies")
    assert killed == 9
    assert status != 0
    assert "first fit done" in output
    assert "second fit done" not in output
    assert re.search("gloo|heartbeat|coordination service", errors, re.IGNORECASE), errors


def test_a_failure_in_one_process_is_an_error_in_both():
    (_, errors, status), (_, cause, failed) = two_processes("fails")
    assert status == failed == 1
    assert "EstimationError: Process 1 failed" in errors
    assert "no column 'absent'" in cause

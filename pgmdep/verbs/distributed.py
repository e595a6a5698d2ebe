"""`mple` over the processes of `jax.distributed`, each of which explains some of the responses.

A process holds the whole network or a part of it. A node's *key* is a hash of its id, by which the processes
recognise it.
"""

import hashlib
from dataclasses import replace
from typing import Any

import jax
import numpy as np
import pandas as pd

from pgmdep.compiler.lower import lower_observed
from pgmdep.compiler.problem import Problem
from pgmdep.inference.pseudo.pooled import common_centers, pooled_mple
from pgmdep.inference.robust.blocks import Blocks
from pgmdep.inference.robust.check import Robustness
from pgmdep.kernels.codings.lookup import is_log_linear
from pgmdep.model.models import coding_of
from pgmdep.network.cells import nested_cells
from pgmdep.reports.neighborhoods import blocks_in, joined_nodes, linked_variables
from pgmdep.results.fit import PseudoLikelihoodFit
from pgmdep.results.solved import Solved
from pgmdep.support import hosts
from pgmdep.support.arrays import distinct_pairs
from pgmdep.support.errors import DataError, ModelError
from pgmdep.support.hashing import Keys, keys_of
from pgmdep.support.types import Ints, Mask
from pgmdep.verbs.absent_classes import require_classes
from pgmdep.verbs.robust import cluster_numbers, is_demanded, names_clusters, response_column

_FINGERPRINT_BYTES = 7  # so that it fits a signed 64-bit integer


def distributed_mple(
    model: Any, net: Any, responses: Any, missing: str, robust: bool | str
) -> PseudoLikelihoodFit:
    """Each process names its own `responses`. If none does, they divide one network equally, in its order."""
    with hosts.together():
        shares_network = responses is None
        if shares_network:
            responses = _own_share(len(net))
        problem = lower_observed(model, net, responses, missing)
        _check_supported(problem)
        keys = net.parts.keys.view(np.int64)
    fingerprints = hosts.gather(_fingerprint(problem, robust, keys if shares_network else None))
    if (fingerprints != fingerprints[0]).any():
        raise DataError(
            "The processes disagree on the model, the network or robust=. Where each has a part, pass responses=. Set "
            "`classes`, give every process every factor level, and compute transforms such as scale(x) and "
            "normalised weights beforehand."
        )
    require_classes(problem, distributed=True)
    problem = replace(problem, ground=common_centers(problem.ground, problem.labels))
    found = pooled_mple(problem.ground, problem.labels, keys)
    if robust:
        found = _pooled_robustness(problem, robust, shares_network).calibrated(problem.ground, found)
    solution = found.solution()
    total = hosts.gather(problem.labels.responses.sum()).sum()
    remarks = {"shared": f"{total:,} responses in all processes", **solution.remarks}
    return PseudoLikelihoodFit(Solved(problem, replace(solution, remarks=remarks)))


def _pooled_robustness(problem: Problem, robust: bool | str, shares_network: bool) -> Robustness:
    """Every process checks the whole network, from its edges and the responses' scores. No covariate is sent."""
    parts = problem.net.parts
    ends = joined_nodes(problem)
    is_own = problem.labels.responses
    responses = pd.Index(hosts.join(parts.keys[is_own]))

    def joined(pairs: Ints) -> Keys:
        """All processes' pairs that touch a response of theirs, as keys of shape (2, pairs)."""
        return hosts.join(parts.keys[pairs[:, is_own[pairs].any(axis=0)]].T).T

    links = responses.get_indexer(joined(linked_variables(problem, ends)).ravel()).reshape(2, -1)
    links = distinct_pairs(links[:, (links >= 0).all(axis=0)])
    if names_clusters(robust):
        with hosts.together():
            own_clusters = keys_of(pd.Index(response_column(problem, robust)))
        clusters = cluster_numbers(robust, hosts.join(own_clusters))
        return Robustness(Blocks(1, [clusters], links), clusters=robust, pool=hosts.join)
    keys = parts.keys
    if not shares_network:
        end_keys = joined(ends)
        keys = np.union1d(responses, end_keys)
        ends = distinct_pairs(np.searchsorted(keys, end_keys))
    nodes = pd.Index(keys).get_indexer(responses)
    blocks = blocks_in(nested_cells(keys, ends), keys, nodes, links)
    return Robustness(blocks, always=is_demanded(robust), pool=hosts.join)


def _own_share(nodes: int) -> Mask:
    owners = np.arange(nodes) * jax.process_count() // nodes
    return owners == jax.process_index()


def _check_supported(problem: Problem) -> None:
    problem.require_unpooled("The MPLE")
    problem.require_plain("distributed=True", "Fit it in one process.")
    if not is_log_linear(problem.ground) or problem.labels.has_hidden or problem.outcomes.several:
        raise ModelError(
            "distributed=True takes one label, an uncentred coding, and missing='ignore' or no missing label."
        )


def _fingerprint(problem: Problem, robust: bool | str, keys: Ints | None) -> int:
    """A hash of all that must be the same in every process. That includes the `keys`, if they are given."""
    layout = problem.ground.layout
    # Pi marks a free coefficient, since 0 is a common fixed value.
    constraints = np.nan_to_num([layout.fixed, layout.lower, layout.upper], nan=np.pi)
    parts: list[Any] = [
        layout.names,
        problem.outcomes.classes,
        problem.net.ids.dtype.kind,
        coding_of(problem.model),
        constraints.tolist(),
        str(robust),
    ]
    for name, encoding in problem.encoding.items():
        parts.append(encoding["learned"].spec.transform_state if "learned" in encoding else None)
        if getattr(problem.model.terms[name], "normalize", None):  # which needs the whole graph
            parts += [len(relation) for relation in problem.net.parts.relations.values()]
    hashed = hashlib.sha256(repr(parts).encode())
    if keys is not None:
        hashed.update(keys.tobytes())
    return int.from_bytes(hashed.digest()[:_FINGERPRINT_BYTES])

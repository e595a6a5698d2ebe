"""The topics of linked papers, from their words and their citations (Dagan et al., 2021).

For a real vocabulary, replace the field by `pg.MLP("words")` or `pg.Linear("words", l1="auto")`.
"""

import networkx as nx
import pandas as pd
from scipy import sparse

import pgmdep as pg


class Topics(pg.Potts):
    label, classes = "topic", ("learning", "logic", "theory")
    field = pg.Linear("words")
    beta = pg.Coupling(normalize="symmetric")


def network(rng, size=4000):
    citations = nx.to_pandas_edgelist(nx.barabasi_albert_graph(size, 2, seed=rng))
    words = sparse.random_array((size, 3), density=0.3, rng=rng).ceil()
    return pg.Network(pd.DataFrame(index=range(size)), citations, arrays={"words": words})


TRUTH = {Topics: {"field": [[0.2, -0.2], [1.5, 0], [0, 1.5], [-1, -1]], "beta": 2.0}}

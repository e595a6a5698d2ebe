"""A relational Markov network with two relations (Taskar, Abbeel and Koller, 2002): the pages of a university."""

import networkx as nx
import pandas as pd

import pgmdep as pg

COURSE, PROFESSOR, STUDENT = range(3)


class Pages(pg.MarkovNetwork):
    label, classes = "kind", ("course", "professor", "student")
    field = pg.Linear("length")
    listed_together = pg.Coupling("same_list")
    linked = pg.Compatibility("links")

    @pg.template(pg.Edges("links"))
    def student_links_to_advisor(self, y, x):
        return (y[0] == STUDENT) & (y[1] == PROFESSOR)


def network(rng, size=4000):
    graphs = {
        "links": nx.gnm_random_graph(size, 2 * size, rng, True),
        "same_list": nx.caveman_graph(size // 4, 4),
    }
    edges = {name: nx.to_pandas_edgelist(graph) for name, graph in graphs.items()}
    return pg.Network(pd.DataFrame({"length": rng.normal(size=size)}), edges, directed={"links": True})


TRUTH = {
    Pages: {
        "field": [[0, 0.2], [0.5, -0.5]],
        "listed_together": 0.5,
        "linked": [-0.4, 0.1, -0.2],
        "student_links_to_advisor": 0.6,
    }
}

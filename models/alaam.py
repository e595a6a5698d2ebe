"""Autologistic actor attribute models (Robins, Pattison and Elliott, 2001): behaviour among friends."""

import networkx as nx
import pandas as pd

import pgmdep as pg


class Alaam(pg.Ising):
    """Density, activity, a covariate, contagion, and contagion within triangles."""

    label, coding = "smokes", "binary"
    field = pg.Linear("degree('friend') + age")
    contagion = pg.Coupling("friend")

    @pg.template(pg.Triangles("friend"))
    def closed_group(self, y, x):
        return y[0] * y[1] * y[2]


class DirectedAlaam(pg.Ising):
    """Sender, receiver, reciprocity, and contagion along arcs and within mutual pairs."""

    label, coding = "smokes", "binary"
    field = pg.Linear("out_degree('admires') + in_degree('admires') + mutual_degree('admires') + age")
    contagion = pg.Coupling("admires")
    mutual_contagion = pg.Coupling("admires", mutual=True)


def network(rng, size=3000):
    friends = nx.to_pandas_edgelist(nx.powerlaw_cluster_graph(size, 2, 0.6, seed=rng))
    arcs = pd.concat([friends, friends.rename(columns={"source": "target", "target": "source"})]).sample(
        frac=0.6, random_state=rng
    )
    nodes = pd.DataFrame({"age": rng.normal(size=size)})
    return pg.Network(
        nodes, {"friend": friends, "admires": arcs}, directed={"friend": False, "admires": True}
    )


TRUTH = {
    Alaam: {"field": [-0.8, -0.15, 0.6], "contagion": 0.3, "closed_group": 0.2},
    DirectedAlaam: {"field": [-0.8, -0.2, -0.1, -0.1, 0.6], "contagion": 0.3, "mutual_contagion": 0.3},
}

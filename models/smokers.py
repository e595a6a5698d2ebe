"""Friends and smokers, the standard example of Markov logic (Richardson and Domingos, 2006).

Each weighted formula is a template that is 1 where the formula is true.
"""

import networkx as nx

import pgmdep as pg


class Smokers(pg.MarkovNetwork):
    label, classes = ("smokes", "cancer"), (0, 1)

    @pg.template(pg.Nodes())
    def smoking_causes_cancer(self, y, x):
        return (y["smokes"][0] == 0) | (y["cancer"][0] == 1)

    @pg.template(pg.Edges())
    def friends_smoke_alike(self, y, x):
        return y["smokes"][0] == y["smokes"][1]


def network(rng):
    return pg.Network.from_networkx(nx.gnm_random_graph(2000, 3000, seed=rng))


TRUTH = {Smokers: {"smoking_causes_cancer": 1.5, "friends_smoke_alike": 0.5}}

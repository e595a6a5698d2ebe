"""Ising, Potts and clique-template Markov networks for labels on one observed network."""

from pgmdep import datasets
from pgmdep.api.bayes import exchange, nuts
from pgmdep.api.compiled import Compiled, compile
from pgmdep.api.estimate import mle, mple
from pgmdep.api.generate import log_partition, simulate
from pgmdep.model.families import CliqueFamily, Cliques, Edges, Nodes, Stars, Triangles
from pgmdep.model.models import Ising, MarkovNetwork, Potts
from pgmdep.model.priors import Horseshoe
from pgmdep.model.terms import MLP, Compatibility, Coupling, Field, Linear, Offset, template
from pgmdep.network.network import Network
from pgmdep.reports.compare import Comparison, compare
from pgmdep.reports.effects import effects
from pgmdep.results.fit import Fit
from pgmdep.results.posterior import Posterior
from pgmdep.results.result import Result
from pgmdep.support.errors import DataError, Error, EstimationError, ModelError, ResultWarning

__all__ = [
    "MLP",
    "CliqueFamily",
    "Cliques",
    "Comparison",
    "Compatibility",
    "Compiled",
    "Coupling",
    "DataError",
    "Edges",
    "Error",
    "EstimationError",
    "Field",
    "Fit",
    "Horseshoe",
    "Ising",
    "Linear",
    "MarkovNetwork",
    "ModelError",
    "Network",
    "Nodes",
    "Offset",
    "Posterior",
    "Potts",
    "Result",
    "ResultWarning",
    "Stars",
    "Triangles",
    "compare",
    "compile",
    "datasets",
    "effects",
    "exchange",
    "log_partition",
    "mle",
    "mple",
    "nuts",
    "simulate",
    "template",
]

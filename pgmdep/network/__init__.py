"""The observed network: nodes, relations, and the motifs in them."""

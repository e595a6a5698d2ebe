"""Exact inference by variable elimination: `band` for wide, even graphs and `tree` for the rest."""

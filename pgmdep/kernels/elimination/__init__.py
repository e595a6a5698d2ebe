"""Exact inference by variable elimination.

`band` is for wide, even graphs, `batch` for many small components, and `tree` for the rest.
"""

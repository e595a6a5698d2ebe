"""Lowers a model and a network to the ground form."""

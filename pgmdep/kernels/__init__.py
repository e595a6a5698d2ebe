"""Numerical functions of the ground form, blind to the terms that made it."""

"""Runnable studies. Run one from the repository's root, as in `python -m examples.coverage`."""

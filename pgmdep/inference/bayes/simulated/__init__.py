"""The true posterior by simulation: reweighting for few coefficients, and Langevin dynamics for many."""

"""Estimators and samplers, one algorithm per module."""

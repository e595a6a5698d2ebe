"""The modelling language: descriptions that hold no data."""

"""Tables and plots over results."""

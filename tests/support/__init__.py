"""Builders of the files that the tests feed to qmill."""

"""Bundles, and the steps that a user takes with them, shared by unit and end-to-end tests."""

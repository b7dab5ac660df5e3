"""Assembles the other packages into a running engine."""

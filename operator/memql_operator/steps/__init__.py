"""Runs pipeline steps as Jobs."""

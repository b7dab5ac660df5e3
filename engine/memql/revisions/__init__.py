"""Reviewed revisions: a change to a row's text that is written only once a person approves it."""

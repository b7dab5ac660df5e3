"""Expressions: compiled once to closures, or lowered to plans that the store turns into SQL."""

"""Queries, rows and history, lowered to SQL and answered by PostgreSQL."""

from memql.store.reads.reader import Page, Reads

__all__ = ["Page", "Reads"]

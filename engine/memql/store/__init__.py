"""Rows in PostgreSQL: the one write path, reads, and who may do either."""

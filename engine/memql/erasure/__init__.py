"""Removes a row's content from everywhere that the database keeps it."""

"""Pipelines: runs whose order an installed template decides, and whose verdict it cannot."""

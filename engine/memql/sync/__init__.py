"""Keeps mirrors equal to their origins, and pushes out what MemQL owns."""

"""A seeded mix of work and faults on real processes, and a check of what came of it."""

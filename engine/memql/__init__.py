"""MemQL: typed, versioned rows in PostgreSQL, mirrored from and pushed to other systems."""

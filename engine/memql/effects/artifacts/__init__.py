"""Files that runs produce: streamed to storage, verified there, and kept under a quota."""

"""The .memql language: from source text to a checked, compiled program. Does no I/O."""

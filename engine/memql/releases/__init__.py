"""Releases: artifacts of pipeline runs, fixed in a manifest, and published once it is approved."""

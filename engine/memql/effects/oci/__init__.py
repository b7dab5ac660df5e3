"""Verified publication of container images: check the archive, push by digest, read it back."""

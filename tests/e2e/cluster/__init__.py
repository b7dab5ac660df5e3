"""Tests on a real two-node cluster. A failing run leaves its pods' logs in build/e2e/."""

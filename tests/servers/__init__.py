"""The outside systems that tests start on loopback."""

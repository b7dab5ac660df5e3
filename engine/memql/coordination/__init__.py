"""Leases and claims: who, among several replicas, does a piece of work."""

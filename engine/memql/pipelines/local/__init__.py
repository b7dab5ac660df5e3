"""Runs steps as processes of this machine, for `memql dev`. On a cluster the operator does."""

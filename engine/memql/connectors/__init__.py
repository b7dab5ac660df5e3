"""The connector types that this build serves."""

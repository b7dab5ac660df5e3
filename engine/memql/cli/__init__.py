"""The memql command."""

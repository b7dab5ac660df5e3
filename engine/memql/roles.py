"""The roles that an engine can have."""

from typing import Final

BFF: Final = "bff"
"""Serves the API and webhooks, and runs whatever is placed on no other role."""
AGENT: Final = "agent"
"""Polls repositories and drives pipeline runs."""
PLANNER: Final = "planner"
"""Plans goals and carries them out."""
DRAIN: Final = "drain"
"""Runs one connector's code."""
NODE_ROLES: Final = ("identity", BFF, "mcp", AGENT, PLANNER, "workbench", "edge")
"""Those that a schedule can be placed on."""
ROLES: Final = frozenset({*NODE_ROLES, DRAIN})

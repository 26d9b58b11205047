"""A file manager for agents: working sets, pins and search. The MCP server and hooks share it."""

from hotset.workspace.session import Session
from hotset.workspace.workspace import Workspace

__all__ = ["Session", "Workspace"]

"""Joins the engine to a format, a store and a clock. The proxy and the library both drive this."""

from hotset.manager.caller import Caller
from hotset.manager.manager import Manager
from hotset.manager.turn import Turn

__all__ = ["Caller", "Manager", "Turn"]

"""Joins the engine to a format, a store and a clock. Start at exchange.py."""

from hotset.session.caller import Caller
from hotset.session.exchange import Exchange
from hotset.session.manager import Manager

__all__ = ["Caller", "Exchange", "Manager"]

"""Sealed messages and calls between agents, through the Router."""

from ._agent import Agent
from ._calls import CallFailedError, Request
from ._cards import Card
from ._inbox import Delivery, Gap, Inbox, Restart
from ._messages import Message, Unopened

__all__ = [
    "Agent",
    "CallFailedError",
    "Card",
    "Delivery",
    "Gap",
    "Inbox",
    "Message",
    "Request",
    "Restart",
    "Unopened",
]

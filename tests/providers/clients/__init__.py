"""Each API from the client's side: how history is spelled, and what a valid reply is."""

from .answer import Answer, StreamError
from .chat import ChatClient
from .gemini import GeminiClient
from .messages import MessagesClient
from .responses import ResponsesClient

CLIENTS = {
    "messages": MessagesClient(),
    "chat": ChatClient(),
    "responses": ResponsesClient(),
    "gemini": GeminiClient(),
}

__all__ = ["CLIENTS", "Answer", "StreamError"]

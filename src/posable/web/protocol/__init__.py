"""The one definition of everything that the page and the server send each other.

Commands and replies are JSON text on a WebSocket, and the picture on the stage is a binary message of its own.
`python -m posable.web.protocol.typescript` writes the page's types, static/protocol.d.ts, from these models.
"""

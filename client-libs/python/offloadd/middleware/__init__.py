"""What the WSGI and the ASGI middleware are made of."""

"""One adapter per app server: it finds the connection, and makes the server let go of it."""

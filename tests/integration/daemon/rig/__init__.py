"""What the daemon's tests set up around it."""

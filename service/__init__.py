"""Messages, the bus, the daemon and its client."""

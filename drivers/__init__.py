"""Whatever publishes sensor data. Each driver runs as its own process."""

"""Tells an MQTT broker, and Home Assistant through it, what changes in the kitchen."""

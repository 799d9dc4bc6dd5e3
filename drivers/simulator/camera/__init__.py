"""What the camera sees of moving bodies."""

"""A webcam, a network stream or a video file as the camera, and what all cameras share."""

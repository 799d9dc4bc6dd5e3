"""A Kinect v1, or an .oni recording of one, through OpenNI2."""

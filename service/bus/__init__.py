"""ZeroMQ plumbing: the wire format and the sockets of both planes."""

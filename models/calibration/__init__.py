"""Finds the lens from chessboard views, and the work surface from depth."""

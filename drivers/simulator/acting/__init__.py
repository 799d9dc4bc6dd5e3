"""What the cook does, written as motions of hands and things."""

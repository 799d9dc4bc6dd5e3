"""A folder of recordings, to look through and to label."""

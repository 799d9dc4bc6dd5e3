"""A page on loopback that shows the kitchen live, and on which recordings are labelled."""

"""The fusion node: sensor messages in, results out."""

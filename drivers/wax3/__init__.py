"""WAX3 wireless accelerometers, heard through their USB receiver."""

"""`worktop bench recognition`: the default method on real accelerometers."""

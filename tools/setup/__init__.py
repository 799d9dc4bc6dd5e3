"""Getting a kitchen ready: `init`, `doctor` and `calibrate`."""

"""The command line, importers, reports and benchmarks."""

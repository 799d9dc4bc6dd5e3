"""The running kitchen: what it sees and says, its controls, and recording on demand."""

"""The simulated kitchen, live, with a model that ships in the package."""

from pathlib import Path

MODEL = Path(__file__).with_name("simulated.model")

"""Compiles the hot loops when Worktop is installed, so that the first start is as quick as later ones."""

from worktop.drivers.simulator import Meal
from worktop.models.model_file import load_model
from worktop.models.pipeline import Pipeline
from worktop.tools.demo import MODEL
from worktop.tools.simulation import RIG

if __name__ == "__main__":
    model = load_model(MODEL)
    Pipeline(RIG, model.settings, model).warm_up()
    Meal(0).render(0)

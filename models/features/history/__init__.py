"""What each utensil has been doing, over a quarter of a second up to minutes.

It keeps no clock of the meal. All of it is forgotten once nothing has moved for `MEAL_END_S`, so a meal
looks the same whatever came before it, and an empty kitchen is a vector of zeros.
"""

from worktop.models.features.history.columns import COLUMNS
from worktop.models.features.history.feature import HISTORY, History
from worktop.models.features.history.memory import MEAL_END_S

__all__ = ["COLUMNS", "HISTORY", "MEAL_END_S", "History"]

"""Tells a flat battery from a sleeping sensor, which look alike, by the meals that it has missed."""

from collections import deque
from collections.abc import Sequence
from typing import Literal

from pydantic import BaseModel

from worktop.models.inputs import NS_PER_S
from worktop.service.messages import UtensilHealth

MEAL_USE_S = 60
"""A meal has at least this much use of utensils..."""
MEAL_QUIET_NS = 30 * 60 * NS_PER_S
"""...and is over after this long with none."""


class Spell(BaseModel):
    """Use of utensils that may turn out to be a meal."""

    start_ns: int
    last_use_ns: int
    use_s: int = 0


class Memory(BaseModel):
    """What outlives a restart."""

    version: Literal[1] = 1
    last_heard_ns: dict[str, int] = {}
    silent_meals: dict[str, int] = {}
    spell: Spell | None = None


class Batteries:
    def __init__(
        self, utensils: Sequence[str], suspect_after_meals: int, memory: Memory | None = None
    ) -> None:
        self.memory = memory or Memory()
        self._suspect_after_meals = suspect_after_meals
        # Packets arrive ahead of the moment being described, and wait here for it.
        self._heard_ns: dict[str, deque[int]] = {name: deque(maxlen=2048) for name in utensils}

    def hear(self, utensil: str, time_ns: int) -> None:
        if utensil in self._heard_ns:
            self._heard_ns[utensil].append(time_ns)

    def update(self, time_ns: int, in_use: bool) -> dict[str, UtensilHealth]:
        """Call once a second, with whether any utensil is in use."""
        memory = self.memory
        if memory.spell and time_ns - memory.spell.last_use_ns >= MEAL_QUIET_NS:
            self._count_meal(memory.spell)
            memory.spell = None
        if in_use:
            memory.spell = memory.spell or Spell(start_ns=time_ns, last_use_ns=time_ns)
            memory.spell.last_use_ns = time_ns
            memory.spell.use_s += 1
        for name, stamps in self._heard_ns.items():
            if past := [stamp for stamp in stamps if stamp <= time_ns]:
                memory.last_heard_ns[name] = max(past)
                memory.silent_meals.pop(name, None)
                self._heard_ns[name] = deque((stamp for stamp in stamps if stamp > time_ns), stamps.maxlen)
        return {
            name: UtensilHealth(
                last_heard_ns=memory.last_heard_ns.get(name),
                suspect=memory.silent_meals.get(name, 0) >= self._suspect_after_meals,
            )
            for name in self._heard_ns
        }

    def _count_meal(self, spell: Spell) -> None:
        if spell.use_s >= MEAL_USE_S:
            for name in self._heard_ns:
                heard_ns = self.memory.last_heard_ns.get(name)
                if heard_ns is None or heard_ns < spell.start_ns:
                    self.memory.silent_meals[name] = self.memory.silent_meals.get(name, 0) + 1

"""What a part of the benchmark hands back."""

from typing import NamedTuple


class Finding(NamedTuple):
    name: str
    value: float
    unit: str = ""
    limit: float | None = None
    """The most that the promise allows, if it is a promise."""

    @property
    def met(self) -> bool:
        return self.limit is None or self.value <= self.limit

    def __str__(self) -> str:
        verdict = "" if self.limit is None else f"{'met' if self.met else 'MISSED'}: at most {self.limit:g}"
        value = f"{self.value:,}" if isinstance(self.value, int) else f"{self.value:,.2f}"
        return f"  {self.name:<58}{value:>10} {self.unit:<3} {verdict}".rstrip()

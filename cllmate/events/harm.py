"""The harms that catalogues count. Each is an event of its own, with an `amount`, to which its row's event leads."""

from typing import Literal, NamedTuple


class Harm(NamedTuple):
    unit: Literal["people", "money"]  # money is in the catalogue's currency, which is not converted or inflated
    one: str  # follows an amount of 1
    many: str  # follows any other

    def worded(self, amount: float) -> str:
        """Such as "1 death", "1,200 injured" or "2.5 million in crop damage"."""
        if self.unit == "money":
            amount = float(f"{amount:.2g}")
            for size, word in (1e12, "trillion"), (1e9, "billion"), (1e6, "million"):
                if amount >= size:
                    return f"{amount / size:g} {word} {self.many}"
        whole = max(1, round(amount))
        return f"{whole:,} {self.one if whole == 1 else self.many}"


HARMS = {
    "deaths": Harm("people", "death", "deaths"),
    "injuries": Harm("people", "injured", "injured"),
    "people displaced": Harm("people", "person displaced or affected", "people displaced or affected"),
    "property damage": Harm("money", "in property damage", "in property damage"),
    "crop damage": Harm("money", "in crop damage", "in crop damage"),
}

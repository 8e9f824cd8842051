"""Names of the same thing, which readers see joined. A model learns each name as it was reported."""

import re
from functools import lru_cache

# Each is applied to a name whose words have lost their plural and -ing.
SYNONYMS = {
    r"\b(rainfall|precipitation)\b": "rain",
    r"\b(heavy|torrential|intense|strong) rain(storm)?\b|\b(heavy )?downpour\b": "rainstorm",
    r"\bsnowfall\b": "snow",
    r"\b(high|heavy) wind\b|\bgale( force wind)?\b": "strong wind",
    r"\bheat wave\b|\bhigh temperature( weather)?\b|\bhot weather\b|\bextreme heat\b": "heatwave",
    r"\bcold (snap|surge)\b": "cold wave",
    r"\bpower (cut|failure)\b|\bblackout\b": "power outage",
    r"\bwater accumulation\b": "waterlogg",
    r"\btraffic jam\b": "traffic congestion",
}


@lru_cache(2**16)
def meaning(name: str) -> str:
    """The same for names of the same thing, such as "heavy rain" and "heavy rainfall"."""
    stems = re.sub(r"(?<=\w{3})ies\b", "y", name.replace("-", " "))
    stems = re.sub(r"(?<=\w{3})(ings?|(?<=ss|sh|do|no)es|(?<!s)s)\b", "", stems)
    for pattern, word in SYNONYMS.items():
        stems = re.sub(pattern, word, stems)
    return stems

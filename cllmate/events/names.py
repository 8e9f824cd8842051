"""Event names as sources give them: with a storm's own name, several to a cell, or in variant spellings."""

import difflib
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from itertools import dropwhile
from pathlib import Path

from cllmate.errors import InputError
from cllmate.events.harm import HARMS
from cllmate.events.record import Event, linked_within, tidy
from cllmate.events.tolls import is_toll
from cllmate.io.files import PathLike
from cllmate.io.sheets import Sheet, csv_text

STORMS = str.split("storm cyclone depression typhoon hurricane surge")
STORM_WORDS = [*STORMS, "tropical"]
# What may follow such a word and is not a name.
COMMON = re.compile(
    r"(rain|monso|snow|ice|melt|dam(?!rey)|lev|surge|tid|flood|wind|gust|slide|mud|glaci|break|drain|water|runoff|system|forc"
    r"|warn|alert|watch|signal|land|season|remnant|wave|cloud|cell|activ|condition|weather|impact|debris|threat|track"
    r"|form|outbreak|shelter|relat|death|injur|casualt|lightn|hail|heat|drought|\w+(tions?|ing|ages?|ments?)$"
    r"|(and|of|in|with|from)$)"
)
NO_CAUSE = re.compile(r"|0|(unknown|other)( causes?)?|see notes|no apparent trigger|desconocid[ao]|otra( causa)?")
# Hazards, and classes of them, that weather does not bring about: as EM-DAT, DesInventar and FEMA name them.
NOT_WEATHER = re.compile(
    r"technological|biological|geophysical|extra-?terrestrial|complex disasters?|(industrial|miscellaneous) accident"
    r"|earthquake|ground movement|volcan.*|.*eruption|ash fall|lava flow|pyroclastic flow|.*\(dry\)|meteorite"
    r"|(epi|pan)demi[ace]|(viral|bacterial|parasitic|fungal|prion|infectious) disease|(\w+ )?infestation|terroris[mt]"
    r"|s[ei]+smo|séisme|terremoto|actividad volcánica|erupci[oó]n.*|épidémie|erdbeben|gempa bumi.*|letusan gunung ?api"
    r"|地震|động đất"
)
# In a catalogue of all hazards these are none of the weather's doing. In other tables they may be its impacts.
OTHER_DISASTERS = re.compile(
    r"transport|road|rail|air|water|(.* )?accidente?|animal .*|explosi[oó]n.*|(struct\w*\.? ?)?collapse.*|colapso.*"
    r"|fire \(.*|gas leak|leak|(oil|chemical) spill|chemical|toxic substances|radiation|poisoning|intoxicaci[oó]n"
    r"|contamina[tc]i[oó]n|plague|plaga|panic|human cause|impact|tsunami|famine|kecelakaan.*|konflik.*"
)


@lru_cache(2**14)
def kind_of(name: str) -> str:
    """The name in our spelling, with a named storm reduced to its kind: "Typhoon Hagibis" is a "typhoon"."""
    words = [word.strip("\"'“”()") for word in tidy(name).split()]
    if len(words) > 1 and difflib.get_close_matches(words[0], ["tropical", "cyclone"], 1, 0.85):  # a slip of the hand
        words[:2] = [(difflib.get_close_matches(word, STORM_WORDS, 1, 0.75) or [word])[0] for word in words[:2]]
    for i in reversed(range(len(words))):
        if (storm := words[i].removesuffix("s")) in STORMS and (storm != "surge" or "storm" in words):
            rest = list(dropwhile(lambda word: not COMMON.match(word), words[i + 1 :]))
            # Without capitals, what follows a mere "storm" is seldom a name.
            if len(rest) < len(words[i + 1 :]) and (name != name.lower() or storm != "storm" or "tropical" in words):
                return " ".join([*words[:i], storm, *(rest if rest[:1] != ["and"] else [])])
            break
    return tidy(name)


@lru_cache(2**14)
def causes_in(cell: str) -> list[str]:
    """The causes that a cell lists. In "Typhoons Damrey and Saola" the second part is only another storm's name."""
    causes: list[str] = []
    cell = cell.replace("_", " ")  # as in NASA's "tropical_cyclone"
    for part in filter(None, map(str.strip, re.split(r"[,;/+&，、]|\band\b", cell, flags=re.IGNORECASE))):
        after_a_cyclone = causes and re.search("typhoon|hurricane|cyclone|tropical", causes[-1])
        if not (after_a_cyclone and re.fullmatch(r"[A-Z][a-z-]+", part) and not COMMON.match(part.lower())):
            causes.append(kind_of(part))
    if any(re.match(r"(break|release|began)\b", cause) for cause in causes):  # one phrase, as "Ice jam/break-up" is
        causes = [tidy(re.sub(r", began .*", "", cell))]
    return [cause for cause in dict.fromkeys(causes) if not NO_CAUSE.fullmatch(cause)]


def suggest_merges(events: Iterable[Event]) -> str:
    """A CSV table that gives each name the commonest of those with the same word stems, or that of a harm."""
    from nltk.stem import PorterStemmer

    counts, stem = Counter(event.event for event in events), PorterStemmer().stem
    alike = defaultdict(list)
    for name, _ in sorted(counts.items(), key=lambda counted: (counted[0] not in HARMS, -counted[1], counted[0])):
        alike[stem("".join(map(stem, re.findall(r"\w+", name))))].append(name)
    rows = ({"name": name, "into": first, "reports": counts[name]} for first, *rest in alike.values() for name in rest)
    return csv_text(["name", "into", "reports"], rows)


def read_merges(file: PathLike) -> dict[str, str]:
    merges: dict[str, str] = {}
    for where, row in Sheet(Path(file), {"name": "name from variant", "into": "into to"}).rows():
        try:
            name, into = (tidy(str(row[key])).removeprefix("'") for key in ("name", "into"))
        except KeyError, ValueError:
            raise InputError(f"{file}, {where} needs text under both name and into. Fill it in or delete it.") from None
        if merges.setdefault(name, into) != into:
            raise InputError(f"{file}, {where}: {name!r} is merged into two names. Keep one.")
    if chained := [name for name, into in merges.items() if merges.get(into, into) != into]:
        raise InputError(f"{file}: {chained[0]!r} goes into a name that is itself merged. Give the final name.")
    units: dict[str, str] = {}
    for name, harm in HARMS.items():
        if units.setdefault(into := merges.get(name, name), harm.unit) != harm.unit:
            raise InputError(f"{file}: {into!r} would count both people and money. Merge them into different names.")
    return merges


def merged(events: Sequence[Event], merges: Mapping[str, str]) -> list[Event]:
    """The events under their merged names, without links from a name to itself that only the merging made."""
    names = {event.id: event.event for event in events}

    def renamed(event: Event) -> Event:
        name = merges.get(event.event, event.event)
        if name == event.event and not event.effects:
            return event
        effects = (
            id for id in event.effects if (old := names.get(id, "")) == event.event or merges.get(old, old) != name
        )
        return event.model_copy(update={"event": name, "effects": tuple(effects)})

    return _tolls_added_up(list(map(renamed, events)))


def _tolls_added_up(events: list[Event]) -> list[Event]:
    """Harms of one row that now share a name become one, so that their link is counted once."""
    tolls = {event.id: event for event in events if is_toll(event)}
    absorbed = set()
    for event in events:
        firsts: dict[str, str] = {}
        for toll in (tolls[id] for id in event.effects if id in tolls and id not in absorbed):
            if (first := firsts.setdefault(toll.event, toll.id)) != toll.id:
                amount = (tolls[first].amount or 0) + (toll.amount or 0)
                tolls[first] = tolls[first].model_copy(update={"amount": amount or None})
                absorbed.add(toll.id)
    return linked_within([tolls.get(event.id, event) for event in events if event.id not in absorbed])

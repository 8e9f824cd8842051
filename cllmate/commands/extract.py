"""From a news corpus to an event file."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from cllmate.errors import InputError
from cllmate.events.record import EVENT_FILES
from cllmate.geo.geocoding.online import connect
from cllmate.geo.geocoding.services import OFFLINE
from cllmate.geo.geometry import region_option
from cllmate.io.dataframes import TableSource, as_table
from cllmate.io.files import PathLike, exclusive
from cllmate.io.sheets import TableOptions
from cllmate.news.articles import open_corpus
from cllmate.news.extraction import Funnel, ask_about, journal_of, write_events
from cllmate.news.journal import open_journal
from cllmate.news.prompt import Prompt

LOCAL_CONCURRENCY, SERVER_CONCURRENCY, MAX_CONCURRENCY = 12, 32, 1024


def extract(
    news: TableSource,
    out: PathLike,
    llm: str,
    endpoint: str | None = None,
    *,
    region: str | Sequence[float] | None = None,
    examples: PathLike | None = None,
    geocoder: str = OFFLINE,
    concurrency: int | None = None,
    columns: Mapping[str, str] | None = None,
    dates: str | None = None,
    encoding: str | None = None,
) -> Funnel:
    """Write the events that `llm`, a local model or one served at `endpoint`, finds in `news` to the file `out`.

    Answers are kept beside `out`, so a second call asks only about articles that are new or that failed.
    """
    source, file, box, prompt = as_table(news, "news"), Path(out), region_option(region), Prompt(examples)
    concurrency = (SERVER_CONCURRENCY if endpoint else LOCAL_CONCURRENCY) if concurrency is None else concurrency
    if not 1 <= concurrency <= MAX_CONCURRENCY:
        raise InputError(f"--concurrency runs from 1 to {MAX_CONCURRENCY}.")
    if file.is_dir() or (isinstance(source, Path) and file.resolve().is_relative_to(source.resolve())):
        raise InputError(f"{file} is a folder, or lies among the articles. Choose another --out.")
    if journal_of(file).exists():  # which shows whose the file is, in a copy without the ledger
        EVENT_FILES.adopt(file)
    EVENT_FILES.check(file, inputs=[examples])
    if geocoder.lower() != OFFLINE:
        connect(geocoder)  # a mistake in it shows now, and not hours later
    with (
        open_corpus(source, TableOptions(columns or {}, dates, encoding)) as corpus,
        exclusive(file),
        open_journal(journal_of(file), llm) as journal,
    ):
        ask_about(corpus, prompt, journal, endpoint, concurrency)
        return write_events(corpus, prompt, journal, file, geocoder, box)

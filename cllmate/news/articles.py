"""A news corpus, held on disk so that its size does not matter, with its reprints set aside."""

import hashlib
import logging
import re
import sqlite3
import unicodedata
from collections import Counter
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from datetime import date
from pathlib import Path

from cllmate.errors import InputError
from cllmate.io.dataframes import MemoryTable, OpenTable
from cllmate.io.dates import TIME, parse_day
from cllmate.io.records import opened
from cllmate.io.sheets import ADVICE, Sheet, TableOptions, TableRow

log = logging.getLogger(__name__)

COLUMNS = {
    "id": "id article_id news_id doc_id url link 编号",
    "title": "title headline 标题",
    "content": "content text body article article_text full_text maintext story narrative description 内容 正文",
    "date": "date published published_at publish_date published_date publication_date pub_date date_publish "
    "publish_time datetime time timestamp 日期 发布日期 发布时间 时间",
}
TEXT_SUFFIXES = (".txt", ".md", ".text")
TABLE_SUFFIXES = (".jsonl", ".ndjson", ".json", ".csv", ".tsv", ".xlsx", ".xls", ".ods", ".parquet")
PACKED_SUFFIXES = (".gz", ".bz2", ".xz", ".zst", ".zip")
MAX_CHARACTERS = 200_000  # of one article
PART_BYTES = 4000  # of UTF-8, which bounds the tokens in any language
SENTENCE = re.compile(r".{1,900}?(?:[.!?]\s|[。！？\n]|\Z)|.{1,900}\s|.{1,900}", re.DOTALL)  # or what stands for one
REPRINT_DAYS = 7
# Lines that differ between reprints, and an agency's name before the text.
CREDITS = re.compile(
    r"^(?:(?:by|source|editor|edited by|reporting by|copyright)\b|©|.{0,20}(?:记者|来源|编辑))[^\n。]{0,60}$"
    r"|^[^\n.]{0,40}\((?:reuters|ap|afp|xinhua)\)",
    re.MULTILINE,
)


@dataclass(frozen=True)
class Article:
    id: str
    title: str
    content: str
    day: date | None

    def parts(self) -> list[str]:
        """The content in pieces that fit a prompt. They break between sentences, and overlap by a short one."""
        parts: list[list[str]] = [[]]
        size = 0
        for sentence in SENTENCE.findall(self.content):
            if (size := size + len(sentence.encode())) > PART_BYTES and parts[-1]:
                overlap = [last for last in parts[-1][-1:] if len((last + sentence).encode()) < PART_BYTES // 4]
                parts.append(overlap)
                size = len("".join([*overlap, sentence]).encode())
            parts[-1].append(sentence)
        return ["".join(part).strip() for part in parts]


@dataclass(frozen=True)
class Corpus:
    """Iterates over the articles that are no reprints."""

    database: sqlite3.Connection
    articles: int
    reprints: int

    def __iter__(self) -> Iterator[Article]:
        for id, title, content, day in self.database.execute("SELECT id, title, content, day FROM originals"):
            yield Article(id, title, content, date.fromordinal(day) if day else None)


@contextmanager
def open_corpus(path: OpenTable, options: TableOptions) -> Iterator[Corpus]:
    """Read all of a table or a folder, so that a fault in it shows before the first article is paid for."""
    with closing(sqlite3.connect("")) as database:  # a temporary file
        database.execute("CREATE TABLE articles (id UNIQUE, digest, written, day, title, content)")
        left_out = Counter[str]()
        for file, name in _files(path).items():
            left_out += _add(database, file, name, options)
        for what, count in left_out.items():
            log.warning("%s: %d %s", path, count, what)
        database.executescript(f"""
            CREATE INDEX by_text ON articles (digest, day);
            CREATE VIEW originals AS SELECT * FROM articles AS later WHERE NOT EXISTS (
                SELECT 1 FROM articles WHERE digest = later.digest
                AND day BETWEEN later.day - {REPRINT_DAYS} AND later.day AND (day, rowid) < (later.day, later.rowid)
            ) ORDER BY rowid""")
        total, own = (
            database.execute(f"SELECT count(*) FROM {name}").fetchone()[0] for name in ("articles", "originals")
        )
        if not total:
            raise InputError(f"{path} holds no articles. Name the column of their text: --column content=NAME.")
        yield Corpus(database, total, total - own)


def _files(path: OpenTable) -> dict[OpenTable, Path]:
    """Each with the name that its articles' ids begin with."""
    if isinstance(path, MemoryTable):
        return {path: Path("row")}
    if not path.is_dir():
        return {path: Path(path.name)}
    files = (file for file in sorted(path.rglob("*")) if _suffix(file) in TEXT_SUFFIXES + TABLE_SUFFIXES)
    names = ((file, file.relative_to(path)) for file in files)
    return {file: name for file, name in names if not any(part.startswith((".", "~$")) for part in name.parts)}


def _suffix(file: Path) -> str:
    return (file.with_suffix("") if file.suffix.lower() in PACKED_SUFFIXES else file).suffix.lower()


def _add(database: sqlite3.Connection, file: OpenTable, name: Path, options: TableOptions) -> Counter[str]:
    """Put a file's articles into the database, and count their faults."""
    faults, dates = Counter[str](), {}
    first = database.execute("SELECT coalesce(max(rowid), 0) FROM articles").fetchone()[0]
    rows = None
    if isinstance(file, Path) and _suffix(file) in TEXT_SUFFIXES:
        rows = [("its name", _text_file(file, name, options))]
    for number, (where, row) in enumerate(rows or Sheet(file, COLUMNS, options).rows(), 1):
        title, content = (_text(row.get(key, "")) for key in ("title", "content"))
        if len(content) > MAX_CHARACTERS:
            raise InputError(f"{file}, {where} has over {MAX_CHARACTERS:,} characters. Give each article by itself.")
        if not content:
            faults["rows have no text, and are left out"] += 1
            continue
        if written := re.sub(f"{TIME}$", "", str(row.get("date", ""))):
            dates[written] = where
        faults["articles have no date, so only events with a full date of their own are kept"] += not written
        values = [_digest(content), written, title[:300], content]
        for id in _text(row.get("id", f"{name}:{number}")), f"{name}:{number}":  # the second if the first is taken
            if database.execute("INSERT OR IGNORE INTO articles VALUES (?, ?, ?, 0, ?, ?)", [id, *values]).rowcount:
                break

    orders, days = options.orders(file, ((where, written) for written, where in dates.items())), {"": 0}
    for written, where in dates.items():
        try:
            days[written] = parse_day(written, orders).toordinal()
        except ValueError as error:
            raise InputError(f"{file}, {where}: {error}, or leave it empty.") from None
    database.create_function("day_of", 1, days.get)
    database.execute("UPDATE articles SET day = day_of(written) WHERE rowid > ?", [first])
    return +faults


def _text_file(file: Path, name: Path, options: TableOptions) -> TableRow:
    """One article, dated by its path or by a line of its own near the top."""
    with opened(file, ADVICE, options.encoding) as text:
        content = text.read(MAX_CHARACTERS + 1)
    in_path = re.findall(r"(?<!\d)(\d{4})[-_./]?(\d\d)[-_./]?(\d\d)(?!\d)", name.as_posix())
    lines = [re.sub(r"(?i)^\s*(date|published|日期|发布时间)\s*[:：]", "", line) for line in content.splitlines()[:6]]
    for candidate in [*map("-".join, in_path), *lines]:
        with suppress(ValueError):
            return {"id": name.as_posix(), "content": content, "date": parse_day(candidate)}
    return {"id": name.as_posix(), "content": content}


def _text(cell: object) -> str:
    text = "\n".join(map(str, cell)) if isinstance(cell, list) else str(cell)
    return "\n".join(text.encode(errors="replace").decode().strip().splitlines())


def _digest(content: str) -> bytes:
    plain = unicodedata.normalize("NFKC", content).lower()
    return hashlib.sha256(re.sub(r"\W+", "", CREDITS.sub("", plain) or plain).encode()).digest()[:12]

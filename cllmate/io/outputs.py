"""One rule for all that a command writes: it replaces only what it wrote itself, unchanged since, and never an input.

A hidden ledger in each folder lists the kind, the name and the digest of what was written there.
"""

import json
import logging
import shutil
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from cllmate.errors import InputError
from cllmate.io.files import digest, exclusive, paths_among, replacing_folder, require_empty
from llava_raster.atomic import replacing_file

log = logging.getLogger(__name__)

LEDGER, BACKUPS = ".cllmate-written", ".cllmate-replaced"

Inputs = Iterable[object]  # of which the paths count
Ledger = defaultdict[str, dict[str, str]]  # name -> digest -> kind


def read_ledger(folder: Path) -> Ledger:
    ledger: Ledger = defaultdict(dict)
    with suppress(FileNotFoundError, NotADirectoryError), (folder / LEDGER).open("rb") as lines:
        for line in lines:
            with suppress(ValueError, TypeError):  # which a full disk cut short
                kind, name, content = json.loads(line)
                ledger[name][content] = kind
    return ledger


def _record(folder: Path, entries: Iterable[tuple[str, str, str]]) -> None:
    """Appending needs no lock, and what was written before stays ours if a kill keeps the new file from its place."""
    with suppress(PermissionError), (folder / LEDGER).open("a", encoding="utf-8") as ledger:  # another user's, in /tmp
        ledger.write("".join(f"\n{json.dumps(entry)}" for entry in entries))


def _back_up(folder: Path, names: Iterable[str]) -> None:
    """Without a ledger nothing shows whether a text was edited, so a copy stays."""
    for file in (folder / name for name in sorted(names) if not name.endswith((".safetensors", ".png", ".nc"))):
        (folder / BACKUPS).mkdir(exist_ok=True)
        copy = shutil.copy2(file, folder / BACKUPS / f"{digest(file)[:8]}_{file.name}")
        log.warning("%s may have been edited, so it is kept as %s", file, copy)


def _require_ours(file: Path, kind: str, written: dict[str, str], inputs: Inputs) -> None:
    if not file.exists():
        return
    if not file.is_file():
        raise InputError(f"{file} is not an ordinary file, and one has to go there. Choose another --out.")
    if any(Path(given).exists() and file.samefile(given) for given in paths_among(inputs)):
        problem = "is also an input, and would be overwritten"
    elif not file.stat().st_size or written.get(digest(file)) == kind:
        return
    elif kind in written.values():
        problem = "has changed since CLLMate wrote it"
    else:
        problem = f"holds {[*written.values()][-1]}, not {kind}" if written else "exists and CLLMate did not write it"
    raise InputError(f"{file} {problem}. Move or delete it, or choose another --out.")


@dataclass(frozen=True)
class OutputFiles:
    """Single files of one kind."""

    kind: str  # as a message words it

    def check(self, *files: Path, inputs: Inputs = ()) -> None:
        """Refuse what may not be replaced. Call it before slow work; writing checks again."""
        given = list(inputs)
        for file in files:
            _require_ours(file, self.kind, read_ledger((real := file.resolve()).parent)[real.name], given)

    @contextmanager
    def writing(self, file: Path) -> Iterator[Path]:
        with replacing_file(file := file.resolve()) as draft:
            yield draft
            self.check(file)
            if read_ledger(file.parent)[file.name].get(content := digest(draft)) != self.kind:
                _record(file.parent, [(self.kind, file.name, content)])

    def write(self, contents: Mapping[Path, str | bytes]) -> None:
        """All of the files or, if one is refused, none."""
        with ExitStack() as drafts:
            self.check(*contents)
            for file, content in contents.items():
                draft = drafts.enter_context(self.writing(file))
                draft.write_bytes(content.encode() if isinstance(content, str) else content)

    def remove(self, *files: Path) -> None:
        """Those that are ours."""
        for file in files:
            with suppress(InputError):
                self.check(file)
                file.resolve().unlink(missing_ok=True)

    def adopt(self, *files: Path) -> None:
        """Take files that the ledger lacks as ours, where the caller has other proof, as in a copy of a run."""
        for file in filter(Path.is_file, map(Path.resolve, files)):
            if not read_ledger(file.parent)[file.name]:
                _back_up(file.parent, [file.name])
                _record(file.parent, [(self.kind, file.name, digest(file))])


@dataclass(frozen=True)
class OutputFolder:
    """A folder of one kind, whose files are replaced together in one step. What a user adds to it stays."""

    kind: str
    marker: str  # a file that no other program's folder has
    patterns: Collection[str]  # of the other files that it may have

    def own_files(self, folder: Path) -> list[str]:
        """Those in the ledger or, in a folder that came without one, those that are named like ours."""
        if self.marker in (ledger := read_ledger(folder)) or not (folder / self.marker).exists():
            return [name for name, written in ledger.items() if self.kind in written.values()]
        found = (file for pattern in (self.marker, *self.patterns) for file in folder.glob(pattern))
        return [file.relative_to(folder).as_posix() for file in found]

    def check(self, folder: Path, inputs: Inputs = ()) -> None:
        """Refuse what may not be replaced. Call it before slow work; writing checks again."""
        ledger, given, own = read_ledger(folder), list(inputs), self.own_files(folder)
        if not own:
            _require_ours(folder / self.marker, self.kind, ledger[self.marker], given)
            require_empty(folder)
        for name in own:
            written = ledger[name] or {digest(folder / name): self.kind}
            _require_ours(folder / name, self.kind, written, given)

    @contextmanager
    def writing(self, folder: Path) -> Iterator[Path]:
        with exclusive(folder):
            self.check(folder)
            own = {LEDGER, *self.own_files(folder)}
            _back_up(folder, own - {LEDGER, *read_ledger(folder)})
            with replacing_folder(folder, lambda name: name.as_posix() in own) as draft:
                yield draft
                self.check(folder)
                files = sorted(filter(Path.is_file, draft.rglob("*")))
                entries = [(self.kind, file.relative_to(draft).as_posix(), digest(file)) for file in files]
                others = ((name, written) for name, written in read_ledger(folder).items() if name not in own)
                _record(draft, entries + [(kind, name, of) for name, written in others for of, kind in written.items()])

"""Files on disk. A kill cannot leave a write half done, and a write never replaces a folder of the user's own."""

import hashlib
import os
import shutil
import tomllib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from cllmate.errors import InputError

PathLike = str | os.PathLike[str]


def as_paths(files: PathLike | Iterable[PathLike]) -> list[Path]:
    return [Path(files)] if isinstance(files, str | os.PathLike) else list(map(Path, files))


def read_toml(file: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(file.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError, RecursionError) as error:
        raise InputError(f"{file} cannot be read as TOML in UTF-8: {error}.") from None


def write_text(file: Path, text: str) -> None:
    if file.is_dir():
        raise InputError(f"{file} is a folder, and a file has to go there. Choose another --out.")
    file.parent.mkdir(parents=True, exist_ok=True)
    draft = file.with_name(f".{file.name}.{os.getpid()}.draft")
    try:
        draft.write_text(text, encoding="utf-8")
        draft.replace(file)
    finally:
        draft.unlink(missing_ok=True)


def require_replaceable(folder: Path, marker: str) -> None:
    """Refuse a `folder` that has content but no `marker`, the file that shows it to be ours."""
    if folder.exists() and not (folder / marker).exists() and (folder.is_file() or any(folder.iterdir())):
        raise InputError(f"{folder} exists and CLLMate did not write it. Move it, or choose another --out.")


@contextmanager
def exclusive(path: Path) -> Iterator[None]:
    """Be the only process that writes `path`."""
    try:
        lock = FileLock(path.with_name(f".{path.name}.lock")).acquire(blocking=False)
    except Timeout:
        raise InputError(f"Another process is writing {path}. Wait for it, or choose another --out.") from None
    with lock:
        yield


@contextmanager
def replacing_folder(folder: Path, marker: str) -> Iterator[Path]:
    """Give an empty draft that takes the place of `folder` if the block succeeds."""
    folder = folder.resolve()
    draft, previous = (folder.with_name(f".{folder.name}.{role}") for role in ("draft", "previous"))
    with exclusive(folder):
        if previous.exists() and not folder.exists():  # a kill fell between the two renames below
            previous.rename(folder)
        require_replaceable(folder, marker)
        for leftover in draft, previous:
            shutil.rmtree(leftover, ignore_errors=True)
        draft.mkdir()
        try:
            yield draft
            if folder.exists():
                folder.rename(previous)
            draft.rename(folder)
            shutil.rmtree(previous, ignore_errors=True)
        finally:
            shutil.rmtree(draft, ignore_errors=True)


def fingerprint(*parts: object) -> str:
    """A short digest of the parts' `repr`."""
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]


def file_states(*paths: PathLike) -> list[tuple[str, int, int]]:
    """The name, size and modification time of every file at or below `paths`, which change when it does."""
    files = sorted(
        file for path in map(Path, filter(None, paths)) for file in [path, *path.rglob("*")] if file.is_file()
    )
    return [(file.name, (state := file.stat()).st_size, state.st_mtime_ns) for file in files]

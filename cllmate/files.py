"""Files on disk. A kill cannot leave a write half done, and a write never replaces a folder of the user's own."""

import ctypes
import filecmp
import hashlib
import os
import shutil
import sys
import tomllib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from uuid import uuid4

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
    with replacing_file(file) as draft:
        draft.write_text(text, encoding="utf-8")


@contextmanager
def replacing_file(file: Path) -> Iterator[Path]:
    """Give a draft that takes the place of `file` if the block succeeds, unless the two are the same."""
    if file.is_dir():
        raise InputError(f"{file} is a folder, and a file has to go there. Choose another --out.")
    file.parent.mkdir(parents=True, exist_ok=True)
    draft = file.with_name(f".{file.name}.{uuid4().hex[:8]}.draft")
    try:
        yield draft
        if not (file.is_file() and filecmp.cmp(draft, file, shallow=False)):
            draft.replace(file)
    finally:
        draft.unlink(missing_ok=True)


def require_replaceable(folder: Path, marker: str | None = None) -> None:
    """Refuse a `folder` that has content but no `marker`, the file that shows it to be ours."""
    ours = marker and (folder / marker).exists()
    if folder.exists() and not ours and (folder.is_file() or any(folder.iterdir())):
        raise InputError(f"{folder} exists and CLLMate did not write it. Move it, or choose another --out.")


@contextmanager
def exclusive(path: Path) -> Iterator[None]:
    """Be the only process that writes `path`. It may be nested."""
    try:
        lock = FileLock(path.with_name(f".{path.name}.lock"), is_singleton=True).acquire(blocking=False)
    except Timeout:
        raise InputError(f"Another process is writing {path}. Wait for it, or choose another --out.") from None
    with lock:
        if (held := current(path)) != path:
            held.rename(path)
        yield


def current(path: Path) -> Path:
    """`path`, or where it lies if a kill fell between the two renames of `replacing_folder`."""
    previous = path.parent / f".{path.name}.previous"
    return previous if not path.exists() and previous.exists() else path


@contextmanager
def replacing_folder(folder: Path, marker: str) -> Iterator[Path]:
    """Give an empty draft that takes the place of `folder` if the block succeeds."""
    folder = folder.resolve()
    draft, previous = (folder.with_name(f".{folder.name}.{role}") for role in ("draft", "previous"))
    with exclusive(folder):
        require_replaceable(folder, marker)
        for leftover in draft, previous:
            shutil.rmtree(leftover, ignore_errors=True)
        draft.mkdir()
        try:
            yield draft
            if not _exchange(draft, folder):
                if folder.exists():
                    folder.rename(previous)
                draft.rename(folder)
                shutil.rmtree(previous, ignore_errors=True)
        finally:
            shutil.rmtree(draft, ignore_errors=True)


def _exchange(one: Path, other: Path) -> bool:
    """Swap two folders in one step, which Linux can do on local disks and Python has no call for."""
    renameat2 = getattr(ctypes.CDLL(None), "renameat2", None) if sys.platform == "linux" else None
    at_cwd, exchange = -100, 2
    return renameat2 is not None and renameat2(at_cwd, bytes(one), at_cwd, bytes(other), exchange) == 0


def fingerprint(*parts: object) -> str:
    """A short digest of the parts' `repr`."""
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]


def file_states(*paths: PathLike) -> list[tuple[str, int, int]]:
    """The name, size and modification time of every file at or below `paths`, which change when it does."""
    files = sorted(
        file for path in map(Path, filter(None, paths)) for file in [path, *path.rglob("*")] if file.is_file()
    )
    return [(file.name, (state := file.stat()).st_size, state.st_mtime_ns) for file in files]

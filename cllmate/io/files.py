"""Files and folders on disk: locks, swapping a folder in one step, and digests for cache keys."""

import ctypes
import hashlib
import os
import shutil
import sys
import tomllib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import xxhash
from filelock import FileLock, Timeout
from pydantic_core import to_json

from cllmate.errors import InputError
from llava_raster.atomic import replacing_file

PathLike = str | os.PathLike[str]


def as_paths(files: PathLike | Iterable[PathLike]) -> list[Path]:
    return list(map(Path, one_or_several(files)))


def one_or_several(given: Any) -> list[Any]:
    """Text, a DataFrame and a Dataset can be iterated over, but each is one input."""
    is_one = isinstance(given, str) or hasattr(given, "columns") or hasattr(given, "coords")
    return list(given) if isinstance(given, Iterable) and not is_one else [given]


def paths_among(inputs: Iterable[object]) -> list[PathLike]:
    """Those that were given, and not in memory."""
    return [given for given in inputs if isinstance(given, str | os.PathLike)]


def is_given(argument: object) -> bool:
    """For one that may be a DataFrame, which is neither true nor false."""
    return bool(argument) if isinstance(argument, str) else argument is not None


def read_toml(file: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(file.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError, RecursionError) as error:
        raise InputError(f"{file} cannot be read as TOML in UTF-8: {error}.") from None


def write_text(file: Path, text: str) -> None:
    """For our own working files. What a user asks for goes through `outputs`."""
    with replacing_file(file) as draft:
        draft.write_text(text, encoding="utf-8")


def require_empty(folder: Path) -> None:
    if folder.exists() and (not folder.is_dir() or set(os.listdir(folder)) - {".git", ".gitignore", ".DS_Store"}):  # noqa: PTH208
        raise InputError(f"{folder} exists and CLLMate did not write it. Move it, or choose another --out.")


@contextmanager
def exclusive(path: Path) -> Iterator[None]:
    """Be the only process that writes `path`. It may be nested."""
    path = path.resolve()
    try:
        lock = FileLock(path.with_name(f".{path.name}.lock"), is_singleton=True).acquire(blocking=False)
    except Timeout:
        raise InputError(f"Another process is writing {path}. Wait for it, or choose another --out.") from None
    with lock:
        if (held := current(path)) != path:
            held.rename(path)
        yield


def current(path: Path) -> Path:
    """`path`, or where it lies if a kill fell between the renames of `_swap`."""
    previous = path.parent / f".{path.name}.previous"
    return previous if not path.exists() and previous.exists() else path


@contextmanager
def replacing_folder(folder: Path, ours: Callable[[Path], bool]) -> Iterator[Path]:
    """Give an empty draft that takes the place of `folder` if the block succeeds.

    Only the entries that are `ours`, by their path within the folder, are replaced. All others stay.
    """
    folder = folder.resolve()
    draft, previous = (folder.with_name(f".{folder.name}.{role}") for role in ("draft", "previous"))
    with exclusive(folder):
        for leftover in draft, previous:
            shutil.rmtree(leftover, ignore_errors=True)
        draft.mkdir()
        try:
            yield draft
            if folder.exists():
                _carry_over(folder, draft, Path(), ours)
            stood_in = folder.exists() and folder.samefile(".")
            _swap(draft, folder, previous)
            if stood_in:  # as a shell would be left in a deleted folder, the same one takes the new content and returns
                for entry in draft.iterdir():
                    shutil.rmtree(entry) if entry.is_dir(follow_symlinks=False) else entry.unlink()
                _carry_over(folder, draft, Path(), lambda _: False)
                _swap(draft, folder, previous)
        finally:
            shutil.rmtree(draft, ignore_errors=True)


def _carry_over(folder: Path, draft: Path, within: Path, ours: Callable[[Path], bool]) -> None:
    """Link a user's entries into the draft, so that they are in their place at every moment, and keep all modes."""
    for entry in (folder / within).iterdir():
        new, is_folder = draft / (name := within / entry.name), entry.is_dir(follow_symlinks=False)
        if ours(name):
            if new.exists() and entry.exists():
                shutil.copymode(entry, new)
        elif os.path.lexists(new) and not (is_folder and new.is_dir()):
            raise InputError(f"{entry} exists and CLLMate did not write it. Move it, or choose another --out.")
        elif is_folder:
            new.mkdir(exist_ok=True)
            _carry_over(folder, draft, name, ours)
        else:
            try:
                os.link(entry, new, follow_symlinks=False)
            except OSError:  # another user's file, or a disk without hard links
                shutil.copy2(entry, new, follow_symlinks=False)
    shutil.copymode(folder / within, draft / within)


def _swap(draft: Path, folder: Path, previous: Path) -> None:
    if not folder.exists():
        draft.rename(folder)
    elif not _exchange(draft, folder):
        folder.rename(previous)
        draft.rename(folder)
        previous.rename(draft)


def _exchange(one: Path, other: Path) -> bool:
    """Swap two folders in one step, which Linux can do on local disks and Python has no call for."""
    renameat2 = getattr(ctypes.CDLL(None), "renameat2", None) if sys.platform == "linux" else None
    at_cwd, exchange = -100, 2
    return renameat2 is not None and renameat2(at_cwd, bytes(one), at_cwd, bytes(other), exchange) == 0


def fingerprint(*parts: object) -> str:
    """A short digest of the parts' values, which the names of their classes do not change."""
    return hashlib.sha256(to_json(parts, bytes_mode="hex", fallback=str)).hexdigest()[:16]


def digest(file: Path) -> str:
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, xxhash.xxh3_64).hexdigest()


def digests(*paths: PathLike) -> list[tuple[str, str]]:
    """The name and the digest of every file at or below `paths`, but for hidden ones such as git's."""
    found = []
    for path in map(Path, filter(None, paths)):
        found += [("", digest(path))] if path.is_file() else []
        for folder, inner, files in path.walk(follow_symlinks=True):
            inner[:] = sorted(name for name in inner if not name.startswith((".", "__pycache__")))
            own = (folder / name for name in sorted(files) if not name.startswith(".") or name.startswith(".z"))  # zarr
            found += [(str(file.relative_to(path)), digest(file)) for file in own if file.is_file()]
    return found

"""Writes output files: under a lock, atomically, and only over files that fnocheck wrote.

A recognizer takes the path of an existing regular file and returns whether fnocheck wrote its content. If it raises
ValueError, the file is not recognized.

    with reserve_output(directory, {"summary.json": match_json(Summary), "*.png": match_png}) as output:
        figure.savefig(buffer, format="png", metadata=PNG_METADATA)
        output.write("history.png", buffer.getvalue())

    with reserve_file(path, match_text("# written by fnocheck")) as write_file:
        write_file(compute_text())
"""

import os
import shutil
import zipfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from glob import escape
from pathlib import Path, PurePath
from typing import BinaryIO

from filelock import FileLock, Timeout
from pydantic import BaseModel

type Recognizer = Callable[[Path], bool]

type Content = str | bytes | Callable[[BinaryIO], object]
"""A str is encoded as UTF-8, with a newline appended. A function writes the content to the file that it receives."""

PNG_METADATA = {"Software": "fnocheck"}
"""The `metadata` argument of matplotlib's `savefig` that `match_png` recognizes."""

MAX_JSON_BYTES = 2**27


@dataclass(frozen=True)
class Output:
    """The files that a command may write in a locked directory.

    Attributes:
        directory: absolute, so that a later `os.chdir` has no effect.
        recognizers: by file name or glob, relative to `directory`.
    """

    directory: Path
    recognizers: Mapping[str, Recognizer]

    def write(self, name: str, content: Content) -> None:
        """Create or replace a file atomically; after an exception the old file is intact.

        A symbolic link is replaced, and its target is unchanged.
        """
        self.validate_file(name)
        path = self.directory / name
        temporary_path = path.with_name(f".{path.name}.fnocheck.tmp")
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            temporary_path.unlink(missing_ok=True)  # left by a killed process
            with temporary_path.open("x+b") as file:
                if callable(content):
                    content(file)
                else:
                    file.write(content if isinstance(content, bytes) else f"{content}\n".encode())
                file.flush()
                os.fsync(file.fileno())
            if path.exists():
                shutil.copymode(path, temporary_path)
            temporary_path.replace(path)
        except OSError as error:
            raise OSError(error.errno, f"cannot write {path}: {error.strerror or error}") from error
        finally:
            temporary_path.unlink(missing_ok=True)

    def remove(self, name: str) -> None:
        """Delete a file, if it exists."""
        self.validate_file(name)
        (self.directory / name).unlink(missing_ok=True)

    def list_files(self) -> list[str]:
        """Return the names of the existing directory entries that match a reserved name or glob."""
        paths = (path for pattern in self.recognizers for path in sorted(self.directory.glob(pattern)))
        return list(dict.fromkeys(str(path.relative_to(self.directory)) for path in paths))

    def is_recognized(self, name: str) -> bool:
        """Return whether `name` is an existing regular file that fnocheck wrote."""
        path = self.directory / name
        try:
            return path.is_file() and any(recognize(path) for recognize in self._get_recognizers(name))
        except ValueError:
            return False

    def validate_file(self, name: str) -> None:
        """Raise ValueError if `name` exists and fnocheck did not write it, and KeyError if it is not reserved."""
        if not self._get_recognizers(name):
            raise KeyError(f"name must match one of {list(self.recognizers)}, got {name!r}")
        path = self.directory / name
        if os.path.lexists(path) and not self.is_recognized(name):
            raise ValueError(f"{path} exists and was not written by fnocheck; move it or choose another output path")

    def validate_files(self) -> None:
        """Raise ValueError if any reserved name is used by a file that fnocheck did not write."""
        for pattern in self.recognizers:
            parent = (self.directory / pattern).parent
            if os.path.lexists(parent) and not parent.is_dir():
                raise ValueError(f"{parent} exists and is not a directory; move it or choose another output path")
        for name in self.list_files():
            self.validate_file(name)

    def _get_recognizers(self, name: str) -> list[Recognizer]:
        path = PurePath("/", name)  # the root anchors the match at both ends
        return [recognize for pattern, recognize in self.recognizers.items() if path.match(f"/{pattern}")]


@contextmanager
def reserve_output(directory: Path, recognizers: Mapping[str, Recognizer]) -> Iterator[Output]:
    """Lock `directory` and yield the writer of the files that `recognizers` names.

    Raises ValueError, with no file changed, if another process holds the lock or a reserved name is used by a file
    that its recognizer rejects.
    """
    with lock_directory(directory) as absolute_directory:
        output = Output(absolute_directory, recognizers)
        output.validate_files()
        yield output


@contextmanager
def reserve_file(path: Path, recognizer: Recognizer) -> Iterator[Callable[[Content], None]]:
    """Like `reserve_output`, for one file; yield its write function. The rest of its directory is not locked.

    A symbolic link is followed. An empty file, such as `mktemp` creates, may be replaced.
    """
    path = Path(os.path.realpath(path))
    output = Output(path.parent, {escape(path.name): lambda file: not file.stat().st_size or recognizer(file)})
    output.validate_file(path.name)
    with _hold_lock(path.parent / f".{path.name}.fnocheck.lock", path):
        yield partial(output.write, path.name)


@contextmanager
def lock_directory(directory: Path) -> Iterator[Path]:
    """Create and lock `directory`, and yield its absolute path. Raises ValueError if another process holds the lock."""
    absolute_directory = Path(os.path.realpath(directory))
    with _hold_lock(absolute_directory / ".fnocheck.lock", directory):
        yield absolute_directory


@contextmanager
def _hold_lock(lock_path: Path, output_path: Path) -> Iterator[None]:
    """On exit, remove the lock file and the directories that were created for it and are still empty."""
    new_directories = [parent for parent in lock_path.parents if not os.path.lexists(parent)]
    if not (ancestor := lock_path.parents[len(new_directories)]).is_dir():
        raise ValueError(f"cannot write to {output_path}: {ancestor} is not a directory")
    try:
        lock_path.parent.mkdir(parents=True, exist_ok=True)
        lock = FileLock(lock_path, blocking=False, thread_local=False)
        try:
            lock.acquire()
        except Timeout:
            raise ValueError(
                f"{output_path} is locked by another fnocheck process; wait for it or choose another output path"
            ) from None
        try:
            yield
        finally:
            # Unlinking before the release is safe: filelock discards a lock that it acquires on an unlinked inode.
            if lock.is_locked:  # false in a forked child
                lock_path.unlink(missing_ok=True)
            lock.release()
    finally:
        with suppress(OSError):  # not empty
            for new_directory in new_directories:
                new_directory.rmdir()


def match_json(*models: type[BaseModel]) -> Recognizer:
    """Return a recognizer of JSON files that validate as one of `models`, each of which must have required fields."""

    def recognize(path: Path) -> bool:
        if path.stat().st_size > MAX_JSON_BYTES:
            return False
        content = path.read_bytes()
        for model in models:
            with suppress(ValueError):
                model.model_validate_json(content)
                return True
        return False

    return recognize


def match_text(*markers: str, byte_count: int = 4096) -> Recognizer:
    """Return a recognizer of files that contain all `markers` within their first `byte_count` bytes."""

    def recognize(path: Path) -> bool:
        with path.open("rb") as file:
            head = file.read(byte_count)
        return all(marker.encode() in head for marker in markers)

    return recognize


def match_png(path: Path) -> bool:
    """Recognize a PNG file that was saved with `PNG_METADATA`."""
    return match_text("PNG\r\n", f"tEXtSoftware\0{PNG_METADATA['Software']}")(path)


def set_zip_comment(file: Path | BinaryIO, comment: bytes) -> None:
    """Set the comment of an existing zip archive, by which `match_zip` recognizes it."""
    with zipfile.ZipFile(file, "a") as archive:
        archive.comment = comment


def match_zip(comment: bytes) -> Recognizer:
    """Return a recognizer of zip archives, such as .npz files, whose comment is `comment`."""

    def recognize(path: Path) -> bool:
        with suppress(zipfile.BadZipFile), zipfile.ZipFile(path) as archive:
            return archive.comment == comment
        return False

    return recognize

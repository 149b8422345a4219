"""The state directory: its lock, the backup, the reserve file, and recovery from a corrupt database."""

import fcntl
import os
import shutil
import sqlite3
import tempfile
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Self

from monitor.errors import UserError
from monitor.storage.reader import DATABASE_NAME, connect_read_only
from monitor.storage.writer import Store

RESERVE_BYTES = 4 << 20
# Checking a larger database would delay the start. Each backup checks it instead.
MAX_STARTUP_CHECK_BYTES = 64 << 20


class AlreadyRunningError(UserError):
    """Another process holds the state directory's lock."""


def is_corruption(error: sqlite3.DatabaseError) -> bool:
    """Return whether `error` reports a corrupt file, as opposed to a transient failure such as a full disk."""
    return type(error) is sqlite3.DatabaseError  # sqlite3 raises this exact class only for CORRUPT and NOTADB


class StateDirectory:
    """Holds an exclusive lock on `path` from construction until its `with` block ends."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.database_path = path / DATABASE_NAME
        self.backup_path = path / "backup.db"
        self._reserve_path = path / "reserve"
        self._corruption_flag_path = path / "found-damaged"
        self._backup_lock = threading.Lock()  # a reload may start a backup while one runs
        try:
            path.mkdir(mode=0o750, parents=True, exist_ok=True)
            self._descriptor = os.open(path, os.O_RDONLY)
        except OSError as error:
            raise UserError(f"state_dir: cannot use {path}: {error.strerror}. Set a writable directory") from error
        try:
            fcntl.flock(self._descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            os.close(self._descriptor)
            raise AlreadyRunningError(f"another dga-monitor is already running on {path}; stop it first") from None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        os.close(self._descriptor)

    @contextmanager
    def preserve_ownership(self) -> Iterator[None]:
        """As root, give the files created in the block to the directory's owner, so that the daemon can open them."""
        try:
            yield
        finally:
            directory_stat = self.path.stat()
            for path in self.path.iterdir() if os.geteuid() == 0 else ():
                os.chown(path, directory_stat.st_uid, directory_stat.st_gid, follow_symlinks=False)

    def open_store(self) -> tuple[Store, str | None]:
        """Open the database for writing. If it was corrupt and has been replaced, also return a message about that."""
        try:
            if not self._needs_recovery():
                try:
                    return self._open_checked_store(), None
                except sqlite3.DatabaseError as error:
                    if not is_corruption(error):
                        raise
            return self._recover_store()
        except (sqlite3.OperationalError, OSError) as error:
            self.delete_reserve_file()  # if the disk is full, the next start gets far enough to raise an alarm
            raise UserError(f"cannot open {self.database_path}: {error}. Check permissions and free space") from error

    def flag_corruption(self) -> None:
        """Make the next start replace the database."""
        self._corruption_flag_path.touch()

    def create_backup(self) -> None:
        """Replace the backup with a verified copy. Raises OSError, or DatabaseError if the database is corrupt."""
        if (free_bytes := self.get_free_bytes()) < (required_bytes := self.get_database_bytes() + RESERVE_BYTES):
            raise OSError(f"it needs {required_bytes:,} bytes of free space, and there are {free_bytes:,}")
        with self._backup_lock:
            self._copy_database(self.database_path, self.backup_path)

    def get_database_bytes(self) -> int:
        return self.database_path.stat().st_size if self.database_path.exists() else 0

    def get_free_bytes(self) -> int:
        return shutil.disk_usage(self.path).free

    def create_reserve_file(self) -> None:
        """Create a file to delete when the disk is full, so that the alarm about that can still be committed."""
        if not self._reserve_path.exists() and self.get_free_bytes() > 4 * RESERVE_BYTES:
            with suppress(OSError), self._reserve_path.open("wb") as file:
                file.writelines(os.urandom(1 << 16) for _ in range(RESERVE_BYTES >> 16))  # zeros might be compressed

    def delete_reserve_file(self) -> None:
        with suppress(OSError):
            self._reserve_path.unlink()

    def _needs_recovery(self) -> bool:
        # SQLite would treat an empty or missing file as a new database.
        return self._corruption_flag_path.exists() or (self.backup_path.exists() and not self.get_database_bytes())

    def _open_checked_store(self) -> Store:
        if 0 < self.get_database_bytes() <= MAX_STARTUP_CHECK_BYTES:
            # Read-only, so that the write-ahead log is not checkpointed into a corrupt file.
            with closing(connect_read_only(self.database_path)) as connection:
                _check_integrity(connection)
        return Store(self.database_path)

    def _recover_store(self) -> tuple[Store, str]:
        """Move the corrupt files into a subdirectory, and restore the backup if it is intact."""
        quarantine = Path(tempfile.mkdtemp(prefix=f"damaged-{datetime.now(UTC):%Y%m%dT%H%M%SZ}-", dir=self.path))
        # The write-ahead log moves first, so that a crash here cannot leave it beside another database.
        for path in sorted(self.path.glob(f"{DATABASE_NAME}*"), reverse=True):
            path.rename(quarantine / path.name)
        resume_point = "with no history, as there was no intact backup"
        if self.backup_path.exists():
            try:
                self._copy_database(self.backup_path, self.database_path)
                backup_time = datetime.fromtimestamp(self.backup_path.stat().st_mtime, UTC)
                resume_point = f"from the backup of {backup_time:%Y-%m-%d %H:%M} UTC"
            except sqlite3.DatabaseError as error:
                if not is_corruption(error):
                    raise
                self.backup_path.rename(quarantine / self.backup_path.name)
        self._corruption_flag_path.unlink(missing_ok=True)
        message = (
            f"The state database was corrupt and was moved to {quarantine.name}; monitoring resumed {resume_point}."
        )
        return Store(self.database_path), message

    def _copy_database(self, source_path: Path, target_path: Path) -> None:
        temporary_path = self.path / "copy.tmp"
        temporary_path.unlink(missing_ok=True)
        try:
            with closing(connect_read_only(source_path)) as source, closing(sqlite3.connect(temporary_path)) as copy:
                source.backup(copy)
                copy.execute("PRAGMA journal_mode = DELETE")  # so that the copy is a single file
                _check_integrity(copy)
            temporary_path.replace(target_path)
            os.fsync(self._descriptor)
        finally:
            temporary_path.unlink(missing_ok=True)


def _check_integrity(connection: sqlite3.Connection) -> None:
    if (check_result := connection.execute("PRAGMA quick_check(1)").fetchone()[0]) != "ok":
        raise sqlite3.DatabaseError(check_result)

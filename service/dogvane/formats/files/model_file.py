"""Writing a saved model to a file."""

import os
import threading
from pathlib import Path


def write_whole(path: Path, document: bytes) -> None:
    """Replace a file only by a whole new one, since the old one may be the only backup."""
    if path.exists() and not path.is_file():
        path.write_bytes(document)
        return
    try:
        _replace(path.resolve(), document)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None


def _replace(path: Path, document: bytes) -> None:
    partial = path.with_name(f".dogvane-export-{os.getpid()}-{threading.get_ident()}")
    try:
        with partial.open("wb") as stream:
            if path.exists():
                partial.chmod(path.stat().st_mode)
            stream.write(document)
            stream.flush()
            os.fsync(stream.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)

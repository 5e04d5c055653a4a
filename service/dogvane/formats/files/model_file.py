"""Writing a saved model to a file."""

from pathlib import Path

from dogvane_client.files import replacing


def write_whole(path: Path, document: bytes) -> None:
    """Replace a file only by a whole new one, since the old one may be the only backup."""
    with replacing(path) as stream:
        stream.write(document)

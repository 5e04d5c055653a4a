"""Bytes in and out: HTTP bodies in `bodies`, users' files in `files`, our own in `saved`."""

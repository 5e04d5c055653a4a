"""The pictures that `--plot` draws; start in `canvas`. Only this package needs matplotlib."""

try:
    import matplotlib  # noqa: F401
except ImportError:
    from dogvane.errors import DogvaneError

    raise DogvaneError(
        'plots need matplotlib: run `pip install ".[plot]"` in the dogvane checkout'
    ) from None

"""Pictures. Only this package needs matplotlib, which is the `plot` extra."""

try:
    import matplotlib  # noqa: F401
except ImportError:
    from dogvane.errors import DogvaneError

    raise DogvaneError(
        'plots need matplotlib: run `pip install ".[plot]"` in the dogvane checkout'
    ) from None

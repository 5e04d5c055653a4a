"""One file for each resource, with the words that describe it in a TOML file beside it."""

from dogvane.api.routes import (
    controls,
    description,
    events,
    health,
    inputs,
    labels,
    models,
    page,
    predictions,
    samples,
    scorer,
)

_RESOURCES = (
    models,
    samples,
    predictions,
    labels,
    inputs,
    scorer,
    events,
    controls,
    health,
    description,
    page,
)
ROUTES = [route for resource in _RESOURCES for route in resource.ROUTES]

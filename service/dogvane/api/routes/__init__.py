"""The routes: a file for each resource, with its OpenAPI descriptions in a TOML file beside it."""

from dogvane.api.routes import (
    cases,
    controls,
    copies,
    entities,
    events,
    health,
    inputs,
    labels,
    models,
    page,
    samples,
    scorer,
    thresholds,
)

_RESOURCES = (
    models,
    samples,
    labels,
    entities,
    cases,
    thresholds,
    inputs,
    scorer,
    events,
    controls,
    copies,
    health,
    page,
)
ROUTES = [route for resource in _RESOURCES for route in resource.ROUTES]

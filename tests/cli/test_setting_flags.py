"""Model settings as flags."""

import json
import shlex

import click
import pytest
from click.testing import CliRunner

from dogvane.cli.setting_flags import changes_options, settings_options
from dogvane.settings import Patch, Settings


@click.command()
@settings_options
def echo_settings(settings):
    click.echo(json.dumps(settings))


def parsed(flags):
    result = CliRunner().invoke(echo_settings, shlex.split(flags))
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout)


EXAMPLES = {
    "rule": ["--rule normalized"],
    "eta": ["--eta 0.1"],
    "anneal": ["--anneal 1000,0.5,0.001"],
    "bias": ["--no-bias"],
    "initial_weights": ["--initial-weights 1,0"],
    "reference": ["--reference amount=1,age=-0.5"],
    "window": ["--window 5000"],
    "classes": ["--classes ham,spam"],
    "feature_names": ["--feature-names amount,age"],
    "positive": ["--positive spam"],
    "threshold": ["--threshold 0.2"],
    "types": ["--types zip=category,note=text"],
    "label_ttl_seconds": ["--label-ttl-seconds 86400"],
    "default_label": ["--default-label 0"],
    "void_flagged": ["--void-flagged", "--no-void-flagged"],
    "keep_cases_seconds": ["--keep-cases-seconds 7776000"],
    "refit": ["--refit never"],
    "time": ["--time created"],
    "entities": ["--entities customer,customer+terminal"],
    "pace": ["--pace steady"],
    "ignore": ["--ignore order_id,refund_reason"],
    "label_order": ["--label-order prediction"],
    "paused": ["--paused", "--no-paused"],
    "snapshot_every_seconds": ["--snapshot-every-seconds 86400"],
    "drift_sensitivity": ["--drift-sensitivity 0"],
}


def test_every_setting_has_a_working_flag():
    assert set(EXAMPLES) == set(Settings.__struct_fields__)
    for key, spellings in EXAMPLES.items():
        for flags in spellings:
            assert list(parsed(flags)) == [key]


def test_every_setting_that_may_change_has_a_flag():
    flags = click.command()(changes_options(lambda changes: None)).params
    names = {flag.name.removeprefix("setting_") for flag in flags}
    assert names == {*Patch.__struct_fields__, "no_paused", "no_void_flagged"}


@pytest.mark.parametrize(
    ("flags", "settings"),
    [
        ("", {}),
        ("--no-bias --drift-sensitivity 0", {"bias": False, "drift_sensitivity": 0}),
        ("--no-bias --bias", {"bias": True}),
        ("--anneal 100,0.5", {"anneal": {"after": 100, "power": 0.5}}),
        ("--anneal after=9,floor=0.1", {"anneal": {"after": 9, "floor": 0.1}}),
        ("""--anneal '{"after": 5}'""", {"anneal": {"after": 5}}),
        ("--initial-weights -1,0.5", {"initial_weights": [-1, 0.5]}),
        ("--reference a=b=1,c=-2", {"reference": {"a=b": 1, "c": -2}}),
        ("--classes open", {"classes": "open"}),
        ("""--classes 'ham, "spam, bad"'""", {"classes": ["ham", "spam, bad"]}),
        ("--type 'a b=text' --types c=number", {"types": {"a b": "text", "c": "number"}}),
        ("--default-label FALSE", {"default_label": 0}),
        ("--default-label 0 --classes 0,9", {"default_label": "0", "classes": ["0", "9"]}),
    ],
)
def test_only_the_flags_given_become_settings(flags, settings):
    assert parsed(flags) == settings


@pytest.mark.parametrize(
    "flags",
    [
        "--eta nan",
        "--eta fast",
        "--anneal 1,2,3,4",
        "--initial-weights 1,,2",
        "--initial-weights [1e999]",
        "--reference [1,",
        "--types zip",
        "--types zip=postcode",
        "--types [1]",
        "--rule magic",
    ],
)
def test_a_malformed_flag_is_wrong_usage(flags):
    result = CliRunner().invoke(echo_settings, flags.split())
    assert result.exit_code == 2
    assert flags.split()[0] in result.stderr.splitlines()[-1]

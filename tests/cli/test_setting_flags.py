"""Model settings as flags."""

import json
import re
import shlex

import click
import pytest
from click.testing import CliRunner

from dogvane.cli.setting_flags import changes_options, settings_options
from dogvane.settings import Patch, Settings
from tests.support.checkout import ROOT


@click.command()
@settings_options
def echo_settings(settings):
    click.echo(json.dumps(settings))


def parsed(flags):
    result = CliRunner().invoke(echo_settings, shlex.split(flags))
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout)


def test_the_manual_shows_a_working_flag_for_every_setting():
    section = (ROOT / "docs/reference/cli.md").read_text().partition("### Settings as flags")[2]
    rows = dict(re.findall(r"^\| `(\w+)` \| (.*) \|$", section, re.M))
    assert set(rows) == set(Settings.__struct_fields__)
    for key, cell in rows.items():
        for flags in re.findall("`(.*?)`", cell):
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

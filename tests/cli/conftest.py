import json

import pytest
from click.testing import CliRunner

from dogvane.cli import cli


@pytest.fixture
def run(server):
    """Run a command in this process, against the shared server unless given another `url`."""

    def run(*arguments, status=0, input=None, url=server.url, **environment):
        environment = {"DOGVANE_URL": url} | environment
        arguments = [str(argument) for argument in arguments]
        result = CliRunner().invoke(cli, arguments, input, environment, catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result

    return run


@pytest.fixture
def ask(run):
    return lambda *arguments, **options: json.loads(run(*arguments, "--json", **options).stdout)

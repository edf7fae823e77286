import shlex

import pytest
from typer.testing import CliRunner

import netc
from netc.commands import app


def call(line, status=0, **environment):
    result = CliRunner().invoke(
        app, shlex.split(line), catch_exceptions=False, env=environment, prog_name="netc"
    )
    assert result.exit_code == status, result.output
    return result


def refusal(function, *arguments, **keywords):
    with pytest.raises(netc.Error) as caught:
        function(*arguments, **keywords)
    return str(caught.value)

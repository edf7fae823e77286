import csv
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


def write_table(columns, path="table.csv", **dialect):
    with open(path, "w", newline="", encoding="utf-8") as file:
        csv.writer(file, **dialect).writerows([columns, *zip(*columns.values(), strict=True)])
    return path


def refusal(function, *arguments, **keywords):
    with pytest.raises(netc.Error) as caught:
        function(*arguments, **keywords)
    return str(caught.value)

from typer.main import get_command

from benchmarks.verbs.cases import CASES
from cogfuse.cli.app import app


def test_every_command_is_timed_with_options_that_it_has():
    commands = get_command(app).commands
    lines = [case.command.format(size=case.sizes[0]).split() for case in CASES.values()]
    assert {verb for verb, *_ in lines} == set(commands)
    for verb, *words in lines:
        assert commands[verb].make_context(verb, words).params["out"]

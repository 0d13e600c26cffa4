import pytest

from sweeps.cli.hydra_app import main


@pytest.fixture
def plan(monkeypatch, tmp_path):
    """Takes a command line through Hydra and returns the plan that would be run."""
    monkeypatch.chdir(tmp_path)
    plans = []
    monkeypatch.setattr("sweeps.run.run_sweep", lambda plan, launcher: plans.append(plan))

    def make(*arguments):
        main(list(arguments))
        return plans.pop()

    return make


@pytest.fixture
def refusal(plan, capsys, tmp_path):
    """The message with which a command line is refused."""

    def refuse(*arguments):
        before = set(tmp_path.iterdir())
        with pytest.raises(SystemExit) as exit:
            plan(*arguments)
        assert exit.value.code == 1
        assert set(tmp_path.iterdir()) == before
        return capsys.readouterr().err

    return refuse

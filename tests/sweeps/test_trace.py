import pytest

import decoding
from sweeps.trace import main


def test_the_command_prints_the_librarys_trace(tiny_model, capsys):
    main(["A dog, x=1.", f"model={tiny_model}", "preset=torchlingo", "beam_size=2", "max_len=4"])
    settings = decoding.resolve("torchlingo", beam_size=2, max_len=4)
    expected = decoding.trace(decoding.load_model(tiny_model), "A dog, x=1.", settings)
    assert capsys.readouterr().out == expected.render() + "\n"


@pytest.mark.parametrize(
    ("key", "message"),
    [("beam_size=1,2", "one search"), ("seeds=3", "neither"), ("alhpa=1", "mean alpha")],
)
def test_refusals(key, message, capsys):
    with pytest.raises(SystemExit):
        main(["A dog.", key])
    assert message in capsys.readouterr().err

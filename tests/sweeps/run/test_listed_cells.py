import shutil

from sweeps.cli import main
from sweeps.folder import read_folder


def test_a_folders_config_repeats_cells_that_are_no_cross(sweep, capsys):
    cells = "[{},{alpha:2,preset:ctranslate2},{strategy:sample,top_p:0.9,prompt:'${source}'}]"
    first = sweep(f"cells={cells} alpha=1 min_len=0,1,2 random_cells=6")
    assert len(first.cells) == 6 and first.cells[0].name == "alpha=1 min_len=0"
    assert "keys differ" not in capsys.readouterr().out
    shutil.copy("out0/config.yaml", "again.yaml")
    main(["-cd", ".", "-cn", "again", "out=again", "tracking=false"])
    again = read_folder("again")
    assert again.model_rows == 0
    assert [(c.settings, c.hypotheses) for c in again.cells] == [
        (c.settings, c.hypotheses) for c in first.cells
    ]

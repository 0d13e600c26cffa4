import shutil

from sweeps.cli.hydra_app import main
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


def test_cells_whose_names_differ_only_in_the_middle_are_spelled_out(sweep, capsys):
    ends = "beam_size:2,penalty:power,alpha:{},finished:stay,stop:safe"
    listed = ",".join(f"{{{ends.format(alpha)}}}" for alpha in (1, 2))
    sweep(f"cells=[{listed},{{strategy:sample,temperature:0.5}}]")
    assert "beam_size=…" not in capsys.readouterr().out

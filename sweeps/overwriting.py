"""Whether the analyzer may write into a folder."""

from pathlib import Path

from decoding import InputError
from sweeps.folder import SUMMARY, UNFINISHED, WRITTEN, read_folder, read_summary, texts_key
from sweeps.records import Study, SweepOutputs
from sweeps.summary import Summary


def refuse_overwriting(subject: Summary | SweepOutputs | Study, folder: Path | None) -> None:
    """A folder may be analysed again, but outputs in it are never replaced or orphaned."""
    for each in subject.replicates if isinstance(subject, Study) else ():
        refuse_overwriting(each.outputs, folder and folder / each.folder)
    held_paths = [folder / name for name in WRITTEN if (folder / name).exists()] if folder else []
    if not (folder and held_paths):
        return
    if (folder / UNFINISHED).exists() and not (folder / "config.yaml").exists():
        return  # an analysis that was interrupted, whose texts are only copies
    if folder / SUMMARY not in held_paths:
        raise InputError(f"{held_paths[0]} would be overwritten. Choose a new folder for --out.")
    if isinstance(subject, Summary) and read_summary(folder) == subject:
        return
    if isinstance(subject, Study):
        held_keys = [each.key for each in read_summary(folder).replicates]
        if held_keys == [texts_key(each.outputs) for each in subject.replicates]:
            return
    if isinstance(subject, SweepOutputs) and (folder / "hypotheses").is_dir():
        held = read_folder(folder).cells
        if all("file" in cell.settings for cell in held):  # copies of the user's files
            return
        if [cell.hypotheses for cell in held] == [cell.hypotheses for cell in subject.cells]:
            return
    raise InputError(f"{folder} holds another sweep. Choose a new folder for --out.")

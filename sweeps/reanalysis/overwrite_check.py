"""Whether the analyzer may write into a folder."""

from pathlib import Path

from decoding import InputError
from sweeps.folder import SUMMARY, UNFINISHED, WRITTEN, read_folder, read_summary, texts_key
from sweeps.records.outputs import Study
from sweeps.records.summary import Summary


def refuse_overwriting(subject: Summary | Study, folder: Path) -> None:
    """A folder may be analysed again, but outputs in it are never replaced or orphaned."""
    below = () if isinstance(subject, Summary) else subject.replicates
    for each in (each for each in below if each.folder):
        refuse_overwriting(Study.of(each.outputs), folder / each.folder)
    held = [folder / name for name in WRITTEN if (folder / name).exists()]
    # An analysis that was interrupted has only copies of texts.
    if not held or ((folder / UNFINISHED).exists() and not (folder / "config.yaml").exists()):
        return
    if folder / SUMMARY not in held:
        raise InputError(f"{held[0]} would be overwritten. Choose a new folder for --out.")
    if not _holds(folder, subject):
        raise InputError(f"{folder} holds another sweep. Choose a new folder for --out.")


def _holds(folder: Path, subject: Summary | Study) -> bool:
    """Or else only copies of the user's files."""
    summary = read_summary(folder)
    if isinstance(subject, Summary):
        return summary == subject
    if subject.is_mean or not (folder / "hypotheses").is_dir():
        return [each.key for each in summary.replicates] == list(map(texts_key, subject.sweeps))
    cells = read_folder(folder).cells
    is_same = [cell.samples for cell in cells] == [cell.samples for cell in subject.cells]
    return is_same or all("file" in cell.settings for cell in cells)

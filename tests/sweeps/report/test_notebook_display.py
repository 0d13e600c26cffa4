from base64 import b64decode
from xml.etree import ElementTree

import lxml.html
import pytest

from sweeps.report.page.notebook import notebook_html
from sweeps.report.text.advice import answer
from tests.sweeps.analysis.synthetic import grid_of
from tests.sweeps.report.samples import HOSTILE, REFERENCES, hostile_sweep, view_of


@pytest.mark.slow
def test_a_notebook_gets_the_answer_table_and_plot_and_nothing_that_acts_on_it():
    view = view_of(hostile_sweep())
    shown = lxml.html.fromstring(notebook_html(view))
    assert all(line in shown.text_content() for line in answer(view))
    assert set(HOSTILE[1:5]) <= {cell.text for cell in shown.xpath("//td")}
    assert not shown.xpath("//style | //script | //link | //svg | //td/* | //*[@id]")
    (image,) = shown.xpath("//img/@src")
    assert ElementTree.fromstring(b64decode(image.partition(",")[2])).tag.endswith("svg")


def test_one_cell_has_a_table_and_no_plot():
    view = view_of(grid_of(REFERENCES, lambda _: REFERENCES, beam_size=[1]))
    shown = lxml.html.fromstring(notebook_html(view))
    assert len(shown.xpath("//tbody/tr")) == 1 and not shown.xpath("//img")

"""The short cuts for whole rows of cells give what the cells give one by one."""

import re
import unicodedata

from hypothesis import given
from hypothesis import strategies as st

from dogvane.formats.files.chunks import tidied, tidy
from dogvane.formats.files.names import name_keys
from tests.support.strategies import quick

ASCII = "aZ1 _-\t\x1f\0"
rows = st.lists(st.text(ASCII)) | st.lists(st.text(ASCII + "ßＡ\u0301\xa0\ufeff"))


@quick
@given(rows)
def test_a_key_ignores_case_form_and_gaps(cells):
    plain = (unicodedata.normalize("NFKC", cell) for cell in cells)
    assert name_keys(cells) == [re.sub(r"[\s_\-\ufeff]", "", cell).casefold() for cell in plain]


@quick
@given(rows)
def test_a_row_is_tidied_as_its_cells_are(cells):
    assert tidied(cells) == [tidy(cell) for cell in cells]

"""`metrics.csv`, as a crash or a spreadsheet leaves it."""

import pytest

from tailwise import InputError
from tailwise.runs.metrics import Row, read_metrics

ROW = Row(*range(1, 13))
SOUND = f"{','.join(Row._fields)}\n{','.join(map(str, ROW))}\n".encode()


@pytest.mark.parametrize("damage", [bytes(2**18), b"\xff\xfe,1\n"], ids=["zeros", "not text"])
def test_damage_matters_only_in_the_rows_that_are_wanted(tmp_path, damage):
    (path := tmp_path / "metrics.csv").write_bytes(SOUND + damage)
    assert read_metrics(path, 1) == [ROW]
    with pytest.raises(InputError, match="cannot read"):
        read_metrics(path)


def test_a_byte_order_mark_changes_nothing(tmp_path):
    (path := tmp_path / "metrics.csv").write_bytes(b"\xef\xbb\xbf" + SOUND)
    assert read_metrics(path) == [ROW]


def test_a_file_that_a_spreadsheet_saved_with_semicolons_is_refused_with_the_mend(tmp_path):
    (path := tmp_path / "metrics.csv").write_bytes(SOUND.replace(b",", b";"))
    with pytest.raises(InputError, match=r"no column 'steps'.*with commas"):
        read_metrics(path)

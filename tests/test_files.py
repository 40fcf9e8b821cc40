import os

import pytest

from tailwise import InputError
from tailwise.files import write_json


def test_a_link_stays_and_what_it_leads_to_is_replaced(tmp_path):
    (tmp_path / "kept").mkdir()
    (tmp_path / "link.json").symlink_to("kept/real")
    write_json(tmp_path / "link.json", 7)
    assert (tmp_path / "link.json").is_symlink()
    assert [file.read_text() for file in (tmp_path / "kept").iterdir()] == ["7\n"]


@pytest.mark.parametrize("make", [os.mkfifo, os.mkdir])
def test_only_a_file_is_replaced(make, tmp_path):
    make(tmp_path / "a")
    with pytest.raises(InputError, match="Name a file"):
        write_json(tmp_path / "a", 7)
    assert [path.is_file() for path in tmp_path.iterdir()] == [False]

"""The tuned settings that the package carries."""

from pathlib import Path

import pytest

import tailwise
from tailwise.api.resolving import agent_of
from tailwise.api.tuning import tuned_settings
from tailwise.settings import read_toml

FILES = {file.stem: read_toml(file) for file in Path(tailwise.__file__).parent.glob("tuned/*.toml")}


@pytest.mark.parametrize("content", FILES.values(), ids=FILES)
def test_every_table_fits_its_agents_and_its_file(content):
    for table in content["tuned"]:
        assert set(table.get("only", ())) < set(content["environments"])
    for name in {name for table in content["tuned"] for name in table["agents"]}:
        tuned = tuned_settings(content["environments"], name)
        assert agent_of(name).over(tuned).model_fields_set == tuned.keys()


def test_no_environment_is_in_two_files_whose_order_would_then_matter():
    listed = [name for content in FILES.values() for name in content["environments"]]
    assert len(set(listed)) == len(listed) > 0


def test_only_narrows_a_table():
    assert tuned_settings(["merge"], "dqn")["failure_penalty"] == 3
    assert tuned_settings(["intersection"], "dqn")["failure_penalty"] == 10
    assert tuned_settings(["double-loop"], "mlemtrl") == {}

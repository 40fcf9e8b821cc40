import tomllib

import numpy as np
import pytest

import tailwise
from tailwise import InputError
from tailwise.sweeps.grids import Grid, Options, name_of


def requests(text):
    grid = Grid.read(tomllib.loads(text), Options, None)
    return {name_of(point): grid.request(point) for point in grid.points()}


def test_a_grid_changes_only_what_it_names_whether_or_not_its_keys_are_quoted():
    shared = (
        'risk = "worst"\nenv = {name = "highway", cars = 4}\n[grid]\nrisk = ["mean", "var:0.5"]'
    )
    quoted = requests(f'{shared}\n"env.density" = [1.0, 1.5]')
    assert quoted == requests(f"{shared}\nenv.density = [1.0, 1.5]")
    assert len(quoted) == 4
    request = quoted["risk=mean, env.density=1.5"]
    assert request.env == {"name": "highway", "cars": 4, "density": 1.5}
    assert request.agent == {"risk": "mean"}


def test_named_tables_change_several_settings_and_a_later_axis_wins():
    found = requests("""
        risk = "worst"
        [grid]
        method = [{name = "plain"}, {name = "bold", steps = 7, agent.risk = "mean", env.cars = 1}]
        agent = [{name = "dqn"}, {name = "sentinel", members = 3}]
        env.cars = [2]
    """)
    assert found["method=plain, agent=dqn, env.cars=2"].agent == {"name": "dqn", "risk": "worst"}
    bold = found["method=bold, agent=sentinel members=3, env.cars=2"]
    assert (bold.steps, bold.env) == (7, {"cars": 2})
    assert bold.agent == {"name": "sentinel", "members": 3, "risk": "mean"}


@pytest.mark.parametrize(
    ("given", "seeds"),
    [({}, [0, 1, 2, 3, 4]), ({"seeds": 2, "seed": 101}, [101, 102]), ({"seeds": [9, 4]}, [9, 4])],
)
def test_seeds_are_counted_or_listed(given, seeds):
    assert Grid.read(given, Options, None).seeds == seeds


def test_values_may_be_an_array():
    (point, _) = Grid.read({"grid": {"steps": np.array([5, 6])}}, Options, None).points()
    assert name_of(point) == "steps=5"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("sedes = 3", "Did you mean 'seeds'"),
        ('rsk = "mean"', "Did you mean 'risk'"),
        ("[gird]\nsteps = [1]", "Did you mean 'grid'"),
        ("[grid]\nstpes = [1]", "Did you mean 'steps'"),
        ('[grid]\nagnet = [{name = "dqn"}, {name = "c51"}]', "Did you mean 'agent'"),
        ("[grid]\ndensity = [1]", r"env\.density"),
        ("file = 1", "no such setting"),
        ("grid = 3", "must be a table"),
        ('[grid]\nrisk = "mean"', r"grid\.risk: list its values"),
        ("[grid]\nsteps = []", "list its values"),
        ("[grid]\nsteps = [1, 1]", "listed twice"),
        ('[grid]\nsteps = [1, "many"]', "steps: .*'many'"),
        ("[grid]\nseed = [1, 2]", r"Set seeds = \[1, 2\]"),
        ('[grid]\nway = [{name = "a", out = "b"}]', "out cannot vary"),
        ("[grid]\nway = [{steps = 1}]", "a name"),
        ("[grid]\nsteps = {low = 1, high = 9}", "is for tuning"),
        ("seeds = 0", "seeds must be"),
        ("seeds = [1, 1]", "twice"),
        ("seeds = [-1]", "a seed must be"),
        ("seeds = 100_000\n[grid]\nsteps = [1, 2]", "200,000 runs"),
        ("seeds = = 1", "not valid TOML"),
    ],
)
def test_a_mistake_is_refused_with_the_file_and_the_mend(text, message, tmp_path):
    (tmp_path / "a.toml").write_text(f'env = "bandit"\n{text}')
    with pytest.raises(InputError, match=rf"a\.toml.*{message}"):
        tailwise.sweep(tmp_path / "a.toml", out=tmp_path / "out")
    assert not (tmp_path / "out").exists()

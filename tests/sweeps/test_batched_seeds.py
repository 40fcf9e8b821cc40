import numpy as np
import pytest
from safetensors.numpy import load_file

import tailwise
from tailwise.runs import lockstep

pytestmark = pytest.mark.usefixtures("in_this_process")
SETTINGS = {"env": "bandit", "agent": "ucb", "steps": 400, "episodes": 64, "seeds": 2}


def test_batched_seeds_end_where_separate_runs_do_even_from_different_steps(tmp_path, monkeypatch):
    def stop_half_way(progress):
        if progress.latest and progress.latest.steps >= 199:
            progress.stop()

    def counted(loop, states, count):
        sizes.append(len(states))
        return rounds_of_all(loop, states, count)

    sizes, rounds_of_all = [], lockstep._rounds_of_all
    monkeypatch.setattr(lockstep, "_rounds_of_all", counted)
    apart = tailwise.sweep(SETTINGS, out=tmp_path / "apart")
    assert not sizes

    begun = tmp_path / "batched" / "settings"
    tailwise.train(
        "bandit",
        "ucb",
        steps=400,
        out=begun / "seed-1",
        seed=1,
        episodes=64,
        on_progress=stop_half_way,
    )
    (begun / "variant.json").write_bytes((apart.variants[0].path / "variant.json").read_bytes())
    batched = tailwise.sweep(SETTINGS | {"batch_seeds": True}, out=begun.parent)
    assert sizes == [2, 1]
    assert batched.variants[0].scores("resumed_from").tolist() == [0, 200]
    np.testing.assert_equal(*(one.variants[0].curves("mean_reward") for one in (apart, batched)))
    for runs in zip(apart.runs, batched.runs, strict=True):
        np.testing.assert_equal(*(load_file(run / "checkpoint.safetensors") for run in runs))

import json
import os
import shutil
import signal

import jax
import numpy as np
import pytest
from probes import SMALL, Breaks, Forever, Match, SafeOrGamble
from safetensors.numpy import load_file

import tailwise
from tailwise import InputError
from tailwise.runs import training
from tailwise.runs.folder import RunFolder
from tailwise.runs.metrics import read_metrics

STEPS = 640 * SMALL.round_steps  # four rounds to a row


def train(out, **options):
    return tailwise.train(SafeOrGamble(odds=0.8), SMALL, steps=STEPS, out=out, **options)


def assert_same_run(first, second):
    np.testing.assert_equal(*(load_file(run / "checkpoint.safetensors") for run in (first, second)))
    rows = (
        [r._replace(seconds=0) for r in read_metrics(run / "metrics.csv")]
        for run in (first, second)
    )
    np.testing.assert_equal(*rows)


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    return train(tmp_path_factory.mktemp("unbroken"))


def test_a_short_run_already_beats_the_reference_policies(driver):
    assert driver.evaluation.failure_rate < 0.15
    assert driver.evaluation.mean_return > max(r.mean_return for r in driver.references.values())
    assert list(driver.references) == ["random", "idle", "brake", "idm"]


def test_the_folder_holds_what_the_run_returned(unbroken):
    folder = RunFolder(unbroken.path)
    np.testing.assert_equal(read_metrics(folder.metrics), unbroken.metrics)
    assert json.loads(folder.evaluation.read_text()) == unbroken.summary()
    assert folder.learning_curve.read_bytes().startswith(b"\x89PNG")
    assert b"train/mean_return" in next(folder.tensorboard.iterdir()).read_bytes()
    np.testing.assert_equal(tailwise.load(folder.path).explain([0]), unbroken.policy.explain([0]))


def test_the_summary_on_a_task_with_known_figures(tmp_path):
    summary = tailwise.train(Forever(), SMALL, steps=1000, out=tmp_path).summary()
    assert (summary["steps"], summary["training_failures"]) == (1024, None)
    assert summary["mean_reward"] == pytest.approx(1)
    assert summary["evaluation"]["mean_return"] == 5
    assert summary["evaluation"]["failure_rate"] is None


def test_ctrl_c_saves_and_resuming_ends_where_an_unbroken_run_does(unbroken, tmp_path):
    def interrupt(progress):
        if progress.latest and progress.latest.steps == STEPS // 2:
            os.kill(os.getpid(), signal.SIGINT)

    with pytest.raises(KeyboardInterrupt):
        train(tmp_path, on_progress=interrupt)
    resumed = tailwise.resume(tmp_path, env=SafeOrGamble())
    assert STEPS // 2 <= resumed.resumed_from < 0.6 * STEPS
    assert_same_run(tmp_path, unbroken.path)


def test_resuming_cuts_back_the_rows_after_the_checkpoint(unbroken, tmp_path, monkeypatch):
    def save_once_then_die(progress):
        steps = progress.latest.steps if progress.latest else 0
        monkeypatch.setattr(training, "CHECKPOINT_SECONDS", 0 if steps == STEPS // 4 else 1e9)
        if steps == STEPS // 2:
            raise SystemExit

    with pytest.raises(SystemExit):
        train(tmp_path, on_progress=save_once_then_die)
    with (tmp_path / "metrics.csv").open("a") as metrics:
        metrics.write("41472,0.")
    assert 0 < tailwise.resume(tmp_path, env=SafeOrGamble()).resumed_from < STEPS // 3
    assert_same_run(tmp_path, unbroken.path)


def test_checks_along_the_way_show_the_policy_without_its_exploration(unbroken):
    checked = [row for row in unbroken.metrics if row.greedy_length == 1]
    assert [row.steps for row in checked] == [n * 32 * 512 for n in range(1, 6)]
    assert (checked[-1].greedy_return, checked[-1].greedy_failure_rate) == (0.5, 0)
    assert checked[-1].failure_rate > 0


def test_those_checks_change_no_weight_but_another_seed_does(unbroken, tmp_path, monkeypatch):
    monkeypatch.setattr(training, "STEPS_PER_CHECKED_STEP", 10**9)
    unchecked, other = (train(tmp_path / str(seed), seed=seed).policy.model for seed in (0, 1))
    np.testing.assert_equal(*jax.device_get((unchecked, unbroken.policy.model)))
    assert not np.array_equal(*(m.critic.weights.output.bias for m in (other, unchecked)))


def test_nothing_is_overwritten(unbroken, tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(InputError, match="already holds a run"):
        train(unbroken.path)
    with pytest.raises(InputError, match="not empty"):
        train(tmp_path)
    assert [file.name for file in tmp_path.iterdir()] == ["notes.txt"]


def test_a_folder_takes_one_trainer_at_a_time(unbroken):
    with RunFolder(unbroken.path).locked(), pytest.raises(InputError, match="another process"):
        tailwise.resume(unbroken.path, env=SafeOrGamble())


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("reward", "reward is not finite"),
        ("range", "reward_range"),
        ("observation", "observation"),
        ("failure", "can_fail"),
    ],
)
def test_a_faulty_step_is_named_and_the_checkpoint_survives(fault, message, tmp_path, monkeypatch):
    monkeypatch.setattr(training, "CHECKPOINT_SECONDS", 0)
    with pytest.raises(InputError, match=f"step 1,249 .*{message}"):  # 39 steps of 32, and one
        tailwise.train(Breaks(fault=fault), SMALL, steps=2560, out=tmp_path)
    assert np.isfinite(tailwise.load(tmp_path).explain([0]).mean).all()


def test_a_users_class_is_imported_only_when_the_user_names_it(unbroken):
    for call in (tailwise.resume, tailwise.evaluate):
        with pytest.raises(InputError, match="probes:SafeOrGamble, which is not built in"):
            call(unbroken.path)
    with pytest.raises(InputError, match="not probes:Match"):
        tailwise.resume(unbroken.path, env=Match())
    assert tailwise.evaluate(unbroken.path, "probes:SafeOrGamble") == unbroken.evaluation


@pytest.mark.parametrize(
    ("record", "message"), [('{"format": 2}', "Upgrade"), ("{", "damaged"), ("[]", "damaged")]
)
def test_a_record_that_cannot_be_read_is_refused(unbroken, tmp_path, record, message):
    shutil.copytree(unbroken.path, tmp_path, dirs_exist_ok=True)
    (tmp_path / "run.json").write_text(record)
    with pytest.raises(InputError, match=message):
        tailwise.load(tmp_path)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"steps": 0}, "steps must be"),
        ({"seed": -1}, "seed must be"),
        ({"agent": "sentinal"}, "Did you mean 'sentinel'"),
        ({"agent_settings": {"member": 2}}, "agent.member: .* 'members'"),
        (
            {"agent_settings": {"replay_size": 10**8, "batch_size": 65536, "updates": 4096}},
            "memory",
        ),
        ({"env_settings": {"lanes": 0}}, "env.lanes"),
    ],
)
def test_bad_input_is_refused_before_a_folder_is_made(tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        tailwise.train("highway-fast", out=tmp_path / "run", **options)
    assert not (tmp_path / "run").exists()

"""Every file of a run, when the system takes no more bytes."""

import contextlib
import resource
import struct

import numpy as np
import pytest
from matplotlib.figure import Figure
from tensorboardX.proto.event_pb2 import Event
from tensorboardX.record_writer import RecordWriter

from tailwise import InputError
from tailwise.api.outputs import save_plot
from tailwise.files import replacing, write_json
from tailwise.runs.checkpoints import save_tree
from tailwise.runs.folder import RunFolder
from tailwise.runs.metrics import MetricsLog, Row

ROW = Row(*range(1, 10))


@contextlib.contextmanager
def no_file_grows_past(size):
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def checkpoint(path):
    with replacing(path) as partial:
        save_tree(partial, {"x": np.zeros(100)}, {})


@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("checkpoint.safetensors", checkpoint),
        ("evaluation.json", lambda path: write_json(path, [0] * 100)),
        ("plot.png", lambda path: save_plot(Figure(), path)),
    ],
)
def test_a_whole_file_is_named_and_the_last_good_one_survives(name, write, tmp_path):
    (tmp_path / name).write_text("good")
    with pytest.raises(InputError, match=f"cannot write .*{name}.*intact"), no_file_grows_past(99):
        write(tmp_path / name)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["good"]


@pytest.mark.parametrize(("room", "name"), [(5, "metrics.csv"), (50, "tfevents")])
def test_a_row_that_does_not_fit_names_its_file_and_loses_no_earlier_one(room, name, tmp_path):
    folder = RunFolder(tmp_path)
    log = MetricsLog(folder, 0)
    log.append(ROW)
    limit = no_file_grows_past(folder.metrics.stat().st_size + room)
    with pytest.raises(InputError, match=f"cannot write .*{name}.*can be resumed"), limit:
        log.append(ROW)
    np.testing.assert_equal(MetricsLog(folder, 1).rows, [ROW])


def test_events_are_framed_as_tensorboardx_frames_them(tmp_path):
    MetricsLog(RunFolder(tmp_path), 0).append(ROW)
    (file,) = (tmp_path / "tensorboard").iterdir()
    rest, peer = file.read_bytes(), RecordWriter(str(tmp_path / "peer"))
    while rest:
        (length,) = struct.unpack_from("<Q", rest)
        record, rest = rest[12 : 12 + length], rest[16 + length :]
        peer.write(record)
    peer.close()
    assert file.read_bytes() == (tmp_path / "peer").read_bytes()
    event = Event.FromString(record)
    values = {value.tag: value.simple_value for value in event.summary.value}
    assert (event.step, values["train/mean_return"], len(values)) == (1, 6, 7)

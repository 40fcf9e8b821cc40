import pytest

from tailwise.sweeps import dispatch, worker
from tailwise.sweeps.pools import Pool


class ThisProcess(Pool):
    """Spares each sweep the start of a worker, and the runs their plots."""

    def __init__(self, workers):
        super().__init__(1, 1)

    def _ask(self, question):
        return self._begin(lambda: worker.answer(question))

    def _stop(self):
        pass


@pytest.fixture(scope="module")
def in_this_process():
    from tailwise.reports import curves

    class NoPlot:
        def savefig(self, path):
            path.touch()

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(dispatch, "LocalPool", ThisProcess)
        patch.setattr(worker, "start_with", lambda _: None)
        patch.setattr(curves, "plot_learning_curve", lambda *_: NoPlot())
        yield

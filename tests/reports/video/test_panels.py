import gymnasium
import numpy as np
import pytest
from PIL import ImageColor

from tailwise.agents.bandits.agent import ArmReport
from tailwise.agents.bayesian.replanning import Outlook
from tailwise.agents.deep.appraisal import Explanation
from tailwise.agents.deep.reinforce import Preferences
from tailwise.reports.video import canvas
from tailwise.reports.video.choices import ChoicesPanel
from tailwise.reports.video.frames import WIDTH, Layout
from tailwise.reports.video.timeline import TimelinePanel
from tailwise.runs.filming import Decision, Film, Shot

SIZE, TWO = (480, 212), gymnasium.spaces.Discrete(2, start=-1)


def film_of(explanation, decisions, threshold=None, allowed=None):
    shot = Shot(0, lambda: np.zeros((2, 2, 3), np.uint8), explanation, allowed)
    return Film(decisions, [shot], shot, False, False, True, threshold)


def ensemble(centres, atoms):
    """Two members that agree."""
    values = np.add.outer(centres, np.tile(np.linspace(-1, 1, atoms), (2, 1)))
    weights, scores = np.full(values.shape[:-1], 0.5), [np.asarray(centres, float)] * 5
    return Explanation(values, np.full(values.shape, 1 / atoms), weights, *scores)


def centre_of(image, colour, left=92):
    """Of the pixels to the right of the names."""
    rows, columns = np.nonzero((np.array(image)[:, left:] == ImageColor.getrgb(colour)).all(-1))
    return (columns.mean() + left, rows.mean()) if len(rows) else None


@pytest.mark.parametrize(
    "explanation",
    [
        ensemble([0, 10], atoms=8),
        ensemble([0, 10], atoms=1),
        Outlook(np.array([0.0, 10.0])),
        ArmReport(*[np.array([0.0, 10.0])] * 4),
        Preferences(0.0, np.array([0.1, 0.9])),
    ],
)
def test_the_chosen_action_is_marked_in_its_own_row_and_place(explanation):
    film = film_of(explanation, [Decision(0, False, 0, 0, np.nan)])
    image = ChoicesPanel(SIZE, film, TWO).draw(film.ending, film.decisions[0])
    chosen, other = centre_of(image, canvas.BLUE), centre_of(image, canvas.GREY)
    assert chosen[0] > other[0] + 200
    assert chosen[1] > other[1] + 20


def test_of_many_actions_the_chosen_is_shown_and_a_forbidden_or_untried_one_is_not():
    scores, allowed = np.r_[np.nan, 1e9, np.arange(98.0)], np.arange(100) != 1
    film = film_of(Outlook(scores), [Decision(2, False, 0, 0, np.nan)], allowed=allowed)
    panel = ChoicesPanel(SIZE, film, gymnasium.spaces.Discrete(100))
    image = panel.draw(film.ending, film.decisions[0])
    assert centre_of(image, canvas.BLUE)[0] < 120
    assert centre_of(image, canvas.GREY)[0] > 400


@pytest.mark.parametrize("explanation", [None, ensemble(5, atoms=8), Outlook(np.zeros(2))])
def test_a_continuous_control_is_a_bar_from_the_middle_of_its_range(explanation):
    def bar(value):
        film = film_of(explanation, [Decision(np.array([value, 6.0]), False, 0, 0, np.nan)])
        panel = ChoicesPanel(SIZE, film, gymnasium.spaces.Box(2, 10, (2,)))
        return centre_of(
            panel.draw(film.ending, film.decisions[0]).crop((0, 0, 480, 64)), canvas.BLUE
        )

    assert bar(10.0)[0] - bar(2.0)[0] == pytest.approx(150, abs=8)


def test_the_timeline_marks_the_threshold_and_the_decisions_that_were_handed_over():
    decisions = [Decision(0, at == 7, 2.0 if at == 7 else 0.5, 1, 20) for at in range(10)]
    image = TimelinePanel(SIZE, film_of(None, decisions, threshold=1.0), 1).draw(10)
    assert centre_of(image, canvas.PALE_AMBER)[0] == pytest.approx(56 + 0.75 * 404, abs=3)
    unaided = TimelinePanel(SIZE, film_of(None, decisions), 1).draw(10)
    assert centre_of(unaided, canvas.PALE_AMBER) is None
    assert centre_of(image, canvas.AMBER)
    assert centre_of(unaided, canvas.AMBER) is None


@pytest.mark.parametrize("shape", [(160, 960), (151, 601), (400, 600), (210, 160), (1, 3000)])
def test_any_picture_fits_beside_the_panels_in_a_frame_with_even_sides(shape):
    height, *boxes = Layout.around(*shape)
    covered = np.zeros((height + 1, WIDTH + 1), int)
    for left, top, width, tall in boxes:
        covered[top : top + tall, left : left + width] += 1
    assert (covered.max(), covered[-1].max(), covered[:, -1].max(), height % 2) == (1, 0, 0, 0)
    assert boxes[0][3] == pytest.approx(boxes[0][2] * shape[0] / shape[1], abs=2)

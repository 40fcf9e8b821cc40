import pytest

from tailwise import InputError, planning

HEADER = "state,action,next_state,probability,reward\n"


@pytest.fixture
def file(tmp_path):
    def write(text):
        (tmp_path / "table.csv").write_text(text)
        return tmp_path / "table.csv"

    return write


def test_labels_action_sets_terminal_states_and_reward_outcomes(file):
    rows = "1.1,bet,1.10,0.5,4\n1.1,bet,1.10,0.5,-2\n1.10,pay,2,1,-1\n"
    mdp = planning.read_mdp(file(HEADER + rows))
    assert mdp.labels == (("1.1", "1.10", "2"), ("bet", "pay"), ())
    assert mdp.allowed.tolist() == [[True, False], [False, True], [False, False]]
    found = planning.best_policy(mdp, 1, risk="worst")
    assert (found.value, found.mean) == (-3, 0)
    assert found.policy.first_actions() == {"1.1": "bet", "1.10": "pay"}


@pytest.mark.parametrize(("count", "probability"), [(10, "0.1"), (3, "0.3333"), (3, "0.333")])
def test_rounded_probabilities_are_scaled(file, count, probability):
    mdp = planning.read_mdp(file(HEADER + f"a,x,a,{probability},1\n" * count))
    assert planning.optimum(mdp, 0.999).values == pytest.approx([1000])


def test_weighted_models_under_the_other_column_names(file):
    header = "idstatefrom,idaction,idstateto,idoutcome,probability,reward,weight\n"
    mdp = planning.read_mdp(file(header + "1,1,1,wet,1,0,1\n1,1,1,dry,1,4,3\n"))
    assert mdp.labels.models == ("wet", "dry")
    assert planning.best_policy(mdp, 0.5).value == pytest.approx(6)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (HEADER + "a,x,a,0.9,1\n", "table.csv.*state 'a', action 'x' total 0.9"),
        (HEADER + "a,x,a,0,1\n", "total 0,"),
        (HEADER + "a,x,a,1,1\na,y,a,50,1\n", "line 3.*from 0 to 1"),
        (HEADER + "a,x,,1,1\n", "line 2.*'next_state' is empty"),
        (HEADER + "a,x,a,1,1e200\n", "line 2.*'reward' is over"),
        ("state,action,next_state,reward\na,x,a,1\n", "no column 'probability'.*tailwise plan"),
        (HEADER.replace("state,", "obs,"), "no column 'state'.*rename one of these: obs, next_obs"),
        (HEADER.title() + "a,x,,1,1\n", "'Next_State' is empty"),
        (HEADER.upper() + "a,x,a,2,1\n", "'PROBABILITY' must be"),
        (f"model,{HEADER}m,a,x,a,1,1\nn,a,y,a,1,1\n", "'y' in model 'm'.*same actions"),
        (f"model,weight,{HEADER}m,1,a,x,a,1,1\nm,2,a,y,a,1,1\n", "line 3.*the same"),
    ],
)
def test_a_bad_model_is_refused_with_its_place(file, text, message):
    with pytest.raises(InputError, match=message):
        planning.read_mdp(file(text))


def test_a_model_that_is_read_as_a_log_is_pointed_out(file):
    with pytest.warns(UserWarning, match="tailwise solve"):
        planning.read_log(file(HEADER + "a,x,a,1,1\n"))


def test_a_state_in_another_case_is_pointed_out(file):
    with pytest.warns(UserWarning, match="'Road' has no actions"):
        planning.read_mdp(file(HEADER + "road,go,Road,1,1\n"))


@pytest.mark.parametrize(("row", "what"), [("Road,go", "states"), ("road,GO", "actions")])
def test_a_log_that_spells_a_label_in_two_cases_is_pointed_out(file, row, what):
    with pytest.warns(UserWarning, match=f"count as two {what}"):
        planning.read_log(file(f"state,action,reward,next_state\nroad,go,1,road\n{row},1,road\n"))


def test_a_terminated_step_leads_to_the_end_whatever_its_next_state(file):
    rows = "end,x,1,b,no\nb,x,2,,TRUE\nb,x,2,nowhere,1\nb,x,3,end,1\n"
    log = planning.read_log(file("state,action,reward,next_state,terminated\n" + rows))
    assert log.labels.states == ("end", "b", "(end)")
    assert log.next_state.tolist() == [1, 2, 2, 2]


def test_a_numbered_state_that_only_follows_an_end_is_no_state(file):
    rows = "5,0,1,3,\n3,0,2,9,1\n3,0,2,,1\n"
    log = planning.read_log(file("state,action,reward,next_state,done\n" + rows))
    assert (log.labels.states, log.next_state.tolist()) == (("3", "5", "end"), [0, 2, 2])


@pytest.mark.parametrize("name", ["terminated", "Terminal", "done"])
def test_a_model_names_its_ends_as_a_log_does(tmp_path, name):
    path = tmp_path / "mdp.csv"
    path.write_text(f"state,action,next_state,probability,reward,{name}\na,go,a,1,5,true\n")
    assert planning.optimum(planning.read_mdp(path), 0.9).values[0] == pytest.approx(5)

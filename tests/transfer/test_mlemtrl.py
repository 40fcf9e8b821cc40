import jax
import numpy as np
import pytest

import tailwise
from tailwise import InputError
from tailwise.agents.bayesian.psrl import PSRL
from tailwise.agents.protocol import Task, Transitions
from tailwise.api.resolving import described, rebuilt_agent
from tailwise.compiled import jit_once
from tailwise.driving.lane_keeping import VEHICLES, LaneKeeping
from tailwise.envs.cartpole import CartPole
from tailwise.envs.chains import Chain
from tailwise.envs.lqr import LQR
from tailwise.envs.spaces import Observation
from tailwise.envs.tabular import MDPEnvironment
from tailwise.planning import Labels, LinearSystem, Log, from_arrays, from_gymnasium, optimum
from tailwise.runs.native_loop import NativeLoop
from tailwise.runs.trials import learning_curves
from tailwise.transfer.agent import MLEMTRL
from tailwise.transfer.gains import Curve, Gains
from tailwise.transfer.simplex import Multinomial
from tailwise.transfer.sources import hull_for, linearised
from tailwise.transfer.sums import Sums


def first_plan(env, sources):
    task = Task.of(env, 10)
    return MLEMTRL(sources=sources).suited_to(task).init(task, None)[0].tables["preference"]


def test_a_run_resumes_and_loads_after_its_sources_have_gone(tmp_path):
    def write(name, stays):
        rows = f"a,wait,a,1,0.4\na,go,a,{stays},0\na,go,b,{1 - stays},0\nb,wait,a,1,2\n"
        (tmp_path / name).write_text("state,action,next_state,probability,reward\n" + rows)
        return tmp_path / name

    sources, env = [write("slow.csv", 0.99), write("quick.csv", 0.1)], write("env.csv", 0.9)
    options = {"steps": 400, "episodes": 2, "out": tmp_path / "run"}
    agent = MLEMTRL(sources=sources, replan_growth=0.2)
    stopped = tailwise.train(
        MDPEnvironment(table=env), agent, on_progress=lambda p: p.latest and p.stop(), **options
    )
    for file in sources:
        file.unlink()
    assert tailwise.resume(stopped.path, episodes=2).resumed_from == 2
    policy = tailwise.load(stopped.path)
    assert policy.predict(0, action_masks=[1, 1])[0] == 0  # equal weights would go
    assert policy.explain(0).weights[0] > 0.7


def test_sources_that_are_wrong_only_where_they_never_go_cannot_trap_it():
    def mdp(wins):
        return from_arrays([[[1, 0], [1 - wins, wins]], [[1, 0], [1, 0]]], [[0.2, 0], [1, 1]])

    env, agent = MDPEnvironment(table=mdp(0.9)), MLEMTRL(sources=[mdp(0.01), mdp(0.1)])
    for curve in learning_curves(env, agent, 2000, range(3)):
        assert curve.shortfalls[0] > 0.5
        assert curve.shortfalls[-1] < 1e-6
    assert learning_curves(env, agent.replace(assume="hull"), 2000, [0])[0].shortfalls[-1] > 0.5


def test_each_step_leaves_the_likeliest_weights_and_their_best_policy():
    env, task = Chain(slip=(0.3, 0.6, 0.2, 0.1, 0.4)), Task.of(Chain(), 1000)
    slips = np.array([(0, 1, 0, 0, 0.5), (0.9, 0.1, 0.5, 0.2, 0), (0.1, 0.5, 0.9, 0, 0.9)])
    sources = [Chain(slip=tuple(each)) for each in slips]
    chances = np.stack([source.mdp.to_dense() for source in sources], axis=-1)
    agent = MLEMTRL(sources=sources, assume="hull", replan_every=1000).suited_to(task)
    loop = NativeLoop(env, agent, task, two_cores=False)
    with loop.running():
        state = loop.start(jax.random.key(0))
        for rounds in [1] * 30 + [100] * 5:  # all before the first replan
            state = loop.advance(state, rounds)
            counts = np.array(state.world.memory.transitions)[..., :-1]
            weights = np.array(state.model.tables["weights"], float)
            likelihood = Multinomial(chances[counts > 0], counts[counts > 0])
            assert likelihood(likelihood.fit("hull")) - likelihood(weights) < 1e-6 * counts.sum()
            mixture = Chain(slip=tuple((weights @ slips).clip(0, 1))).mdp
            values = mixture.backup(optimum(mixture, 0.99).values, 0.99)
            for name in ("preference", "sampled"):
                np.testing.assert_allclose(state.model.tables[name], values, rtol=1e-4)


def test_a_step_and_a_replan_agree_where_episodes_end_and_rewards_differ():
    def mdp(wins, prize):
        rows = [[[0, wins, 1 - wins], [1, 0, 0]], [[0.5, 0, 0.5], [0, 0, 0]], [[0, 0, 0]] * 2]
        return from_arrays(rows, [[1, -1], [prize, 0], [0, 0]])

    env = MDPEnvironment(table=mdp(0.6, 5))
    task = Task.of(env, 500)
    agent = MLEMTRL(sources=[mdp(0.1, 2), mdp(0.9, 2)], replan_every=100).suited_to(task)
    loop = NativeLoop(env, agent, task, two_cores=False)
    with loop.running():
        state = loop.advance(loop.start(jax.random.key(0)), 500)
    stepped, _ = agent.update(task, state.model, state.world.memory.transitions)
    assert state.model.tables["surprise"][1, 0] == pytest.approx(3, abs=0.1)
    for name, table in state.model.tables.items():
        np.testing.assert_allclose(stepped.tables[name], table, rtol=1e-4, atol=1e-5)


def test_a_new_vehicle_is_learned_sooner_and_a_stranger_as_well():
    env, strange = LaneKeeping(vehicle="truck"), LaneKeeping(speed=14, curvature=-0.004)
    agents = MLEMTRL(sources=[LaneKeeping(vehicle=name) for name in VEHICLES]), PSRL()
    (near, far), (scratch, _) = (
        learning_curves(
            env, a.replace(replan_growth=0.3), 500, [0, 1], [env.system, strange.system]
        )
        for a in agents
    )
    assert min(near.shortfalls[0], far.shortfalls[0]) > 0.02
    assert Gains.of(near, scratch).speed >= 5
    assert far.shortfalls[-1] < 0.01


def test_gains_are_read_from_two_curves():
    steps = np.array([0, 1, 3, 60])
    ours, theirs = Curve(steps, np.array([9, 9, 10, 10]), 10), Curve(steps, np.arange(4), 10)
    assert Gains.of(ours, theirs) == (9, 20, 7)


def test_a_pole_of_another_length_is_balanced(tmp_path):
    env = CartPole(gravity=15, half_length=1.2)
    run = tailwise.train(env, "mlemtrl", steps=20, episodes=4, out=tmp_path)
    assert run.evaluation.mean_return == 500


def test_cartpoles_linear_model_is_its_derivative():
    env = CartPole(gravity=12, pole_mass=0.4, half_length=0.8)
    slopes = jit_once(jax.jacfwd(lambda z: env.move(z[:4], z[4], None).state - z[:4]))
    found = slopes(np.array([0, 0, 0, 0, 0.5], np.float32))
    np.testing.assert_allclose(linearised(env).coefficients[1:], found.T, atol=1e-6)


def test_float32_sums_keep_small_noise_over_many_steps():
    task, random, size = Task.of(LQR(masses=1), 1), np.random.default_rng(0), 200_000
    state, action = random.normal(3, 1, (size, 2)), random.uniform(-1, 1, (size, 1))
    reached = state + 0.5 * state + action + random.normal(0, 0.003, (size, 2))
    state, action, reached = (x.astype(np.float32) for x in (state, action, reached))
    steps = Transitions(*[None] * 10)._replace(
        observation=Observation((state,)), action=action, reached=Observation((reached,))
    )

    def total(steps):
        return jax.lax.scan(lambda s, x: (s.after(task, x, None), None), Sums.empty(task), steps)[0]

    scatter = jax.jit(total)(steps).moments(task).regression().scatter
    np.testing.assert_allclose(np.sqrt(np.diag(scatter) / size), 0.003, rtol=0.02)


def test_every_kind_of_source_survives_storage(tmp_path):
    z = np.random.default_rng(0).normal(size=(60, 2))
    rows = np.column_stack([z, -(z**2).sum(axis=1)])
    np.savetxt(tmp_path / "log.csv", rows, delimiter=",", header="x,u,reward", comments="")
    logged = {"file": str(tmp_path / "log.csv"), "state": ["x"], "action": ["u"]}
    agent = MLEMTRL(sources=[Chain(), {"env": "lqr", "mass": 2.0}, CartPole(), logged])
    assert rebuilt_agent(described(agent), None, None).sources == agent.sources
    np.testing.assert_allclose(agent.sources[-1].cost, np.diag([0, 1, 1]), atol=1e-9)


def test_labels_are_matched_by_name_and_a_log_may_miss_states():
    state = np.array([0, 0, 1])
    log = Log(state, 0 * state, 1.0 * state, np.array([0, 1, 1]), Labels(("4", "2"), ("1",)))
    preference = first_plan(Chain(), [log])
    np.testing.assert_allclose(preference[[2, 4], 1], [100, 0.495 * 100 / 0.505], rtol=1e-5)
    assert (preference[[2, 4], 0] < 0).all()


def test_a_toy_text_table_is_a_source_for_its_own_task():
    lake = from_gymnasium("FrozenLake-v1")
    task = Task.of(Chain(length=16), 1).replace({"actions.size": 4})
    assert hull_for(task, MLEMTRL(sources=lake).sources).labels == lake.labels


@pytest.mark.parametrize(
    ("env", "sources", "message"),
    [
        (Chain(), [], "give the known tasks"),
        (Chain(), [Chain(length=4)], "they have 4 states, but the task has 5"),
        (Chain(), [LQR()], "source 0 has continuous states"),
        (LQR(), [{"env": "chain"}], "chain cannot be a source"),
        (LQR(), [{"env": "lqr", "mas": 1}], "Did you mean 'mass'"),
        (LQR(), [LQR(masses=3)], "the task has 4 numbers in a state"),
        (LQR(), [LinearSystem.of(np.eye(4), np.zeros((4, 1)), np.eye(4), 1)], "stabilised"),
        (LQR(), [3], "source 0 is 3"),
    ],
)
def test_sources_that_do_not_fit_are_refused(env, sources, message):
    with pytest.raises(InputError, match=message):
        first_plan(env, sources)

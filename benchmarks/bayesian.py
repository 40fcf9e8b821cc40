"""The Bayesian agents: what they earn, what caution costs, and how long a replan takes."""

import argparse
import resource
import time

import jax
import numpy as np
from measuring import print_heading, print_row, with_interval

import tailwise
from tailwise import planning
from tailwise.agents.protocol import Task
from tailwise.api.environments import native_environment
from tailwise.api.resolving import agent_of
from tailwise.api.tuning import tuned_settings
from tailwise.risk import Mean, VaR, estimate
from tailwise.runs.ledger import Tally
from tailwise.runs.native_loop import NativeLoop

FRESH_SEEDS = range(201, 221)
"""Nothing was tuned on these."""
PAPER = {"concentration": 0.5, "reward_prior": (0, 1, 1, 1), "samples": 10, "draws": 20}


def loop_for(env, agent, steps, env_settings=None, **changes):
    """With the settings that `tailwise train` would use."""
    native = native_environment(env, env_settings)
    task = Task.of(native, steps)
    learner = agent_of(agent).suited_to(task, changes, tuned_settings([env], agent))
    return NativeLoop(native, learner, task, two_cores=False)


def runs(loop, seeds, marks):
    """For each seed: the tally between each mark and the one before it, and the last state."""
    with loop.running():
        for seed in seeds:
            state, tallies = loop.start(jax.random.key(seed)), []
            for steps in np.diff(marks, prepend=0).tolist():
                state = loop.advance(state, steps)
                ledger = state.world.ledger
                tallies.append(Tally(*np.asarray(ledger.tally, float).sum(axis=1)))
                cleared = ledger._replace(tally=jax.numpy.zeros_like(ledger.tally))
                state = state._replace(world=state.world._replace(ledger=cleared))
            yield tallies, state


def mean(values, form=".2f"):
    return with_interval(*estimate(Mean(), np.array(values, float))[:2], form)


def last_tenths(env, agent, seeds, steps=1_000_000):
    played = runs(loop_for(env, agent, steps), seeds, [steps * 9 // 10, steps])
    return [last.reward / last.steps for (_, last), _ in played]


def exploration_row(env, agent, rewards):
    interval = estimate(VaR(0.5), np.array(rewards)).interval
    print_row(env, agent, with_interval(np.median(rewards), interval, ".3f"), f"{min(rewards):.3f}")


def exploration():
    print_heading("task", "agent", "median reward a step", "worst seed")
    for env in ("chain", "double-loop"):
        for agent in ("psrl", "mmbi", "bbi", "q-learning"):
            exploration_row(env, agent, last_tenths(env, agent, range(20)))


def aversion_row(label, loop, seeds, marks):
    """Learning lasts until the first mark. A final policy is neutral if it has the best value."""
    mdp, discount, start = loop.env.mdp, loop.agent.discount, loop.env.first_state
    best = planning.optimum(mdp, discount).values[start]
    failures, returns, neutral = [], [], 0
    for (learning, *_), state in runs(loop, seeds, marks):
        failures.append(learning.failures)
        returns.append(learning.returns / learning.episodes)
        actions = np.asarray(state.model.tables["preference"]).argmax(axis=1)
        neutral += planning.evaluate_policy(mdp, actions, discount)[start] > best - 1e-6
    scores = mean(failures, ".1f"), mean(returns), f"{neutral} of {len(seeds)}"
    print_row(label, loop.agent.epistemic_risk, *scores)


def aversion_heading(learning, steps):
    first = f"failures in the first {learning:,} steps"
    print_heading("task", "risk", first, "return then", f"optimal after {steps:,}")


def candidates():
    marks = [2000, 20_000]
    aversion_heading(*marks)
    for share in (0.4, 0.1, 0.03):
        for risk in ("mean", "cvar:0.25"):
            settings = {"epistemic_risk": risk}
            loop = loop_for("gap-acceptance", "ersbi", marks[-1], {"unyielding": share}, **settings)
            aversion_row(f"gap-acceptance, share {share}", loop, FRESH_SEEDS, marks)


def independent():
    marks = [2000, 5000]
    aversion_heading(*marks)
    for env in ("gap-acceptance", "lava-lake"):
        for risk in ("mean", "cvar:0.25"):
            loop = loop_for(env, "ersbi", marks[-1], epistemic_risk=risk, models=None)
            aversion_row(env, loop, FRESH_SEEDS, marks)


def continuous(steps=3000, episodes=8):
    print_heading("task", "agent", "return", "length")
    for env in ("inverted-pendulum", "option"):
        count = episodes if env == "inverted-pendulum" else 512
        for agent in ("psrl", "erspg", "bbi", "random"):
            policies = [agent] * 5
            if agent != "random":
                loop = loop_for(env, agent, steps)
                states = [state for _, state in runs(loop, range(5), [steps])]
                policies = [tailwise.Policy(loop.agent, loop.task, end.model) for end in states]
            scored = [
                tailwise.evaluate(policy, env, episodes=count, seed=seed)
                for seed, policy in enumerate(policies)
            ]
            returns, lengths = zip(*((s.mean_return, s.mean_length) for s in scored), strict=True)
            print_row(env, agent, mean(returns), mean(lengths, ".0f"))


def replan():
    """From the counts of 10,000 random steps. Nothing in a replan is compiled."""
    loop = loop_for("maze", "psrl", 10_000, epsilon=1, replan_every=10_000)
    ((_, state),) = runs(loop, [0], [10_000])
    print_heading("one BBI replan on maze", "median of 5", "peak memory so far")
    for label, changes in {"default prior": {}, "the paper's settings": PAPER}.items():
        agent, seconds = agent_of("bbi").suited_to(loop.task, changes), []
        for seed in range(5):
            started = time.perf_counter()
            agent.replan(loop.task, state.model, state.world.memory, np.random.default_rng(seed))
            seconds.append(time.perf_counter() - started)
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
        print_row(label, f"{np.median(seconds):.2f} s", f"{peak:.2f} GB")


if __name__ == "__main__":
    jobs = {job.__name__: job for job in (exploration, candidates, independent, continuous, replan)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job", choices=jobs)
    jobs[parser.parse_args().job]()

"""Small sets of MDPs, and a plain way to find their minimax regret."""

import numpy as np
from scipy.optimize import linprog

from tailwise import planning

DOORS = """model,state,action,next_state,probability,reward
left,hall,listen,hall,0.85,-1
left,hall,listen,hall,0.15,-1.01
left,hall,left,out,1,10
left,hall,right,out,1,-30
right,hall,listen,hall,0.15,-1
right,hall,listen,hall,0.85,-1.01
right,hall,left,out,1,-90
right,hall,right,out,1,10
"""
"""Only the reward of listening tells the two apart."""


def doors(folder):
    (folder / "doors.csv").write_text(DOORS)
    return planning.read_mdp(folder / "doors.csv")


def ragged(seed, models=3):
    """Two states and a terminal one. Offers differ by state, some outcomes happen in some models
    only, and a transition can have two rewards."""
    rng, rows = np.random.default_rng(seed), []
    for state, action in [(0, 0), (0, 1), (1, 1), (1, 2)]:
        outcomes = [(rng.choice(3, p=[0.45, 0.45, 0.1]), rng.integers(-3, 4)) for _ in range(3)]
        for model in range(models):
            shares = rng.dirichlet(np.ones(3)) * (np.arange(3) != rng.integers(6))
            for (to, reward), share in zip(outcomes, shares / shares.sum(), strict=True):
                rows.append((model, state, action, to, share, reward))
    model, *columns = zip(*rows, strict=True)
    return planning.from_outcomes(
        *columns, model=model, labels=planning.Labels.numbered(3, 3, models)
    )


def listed(mdp, state, action):
    """{(next state, reward): its probability in each model}"""
    first, next_state, probability, reward = mdp.outcomes
    found = {}
    for model in range(mdp.models):
        row = (model * mdp.states + state) * mdp.actions + action
        for entry in range(first[row], first[row + 1]):
            seen = (next_state[entry] % mdp.states, reward[entry])
            found.setdefault(seen, np.zeros(mdp.models))[model] += probability[entry]
    return found


def least_regret(mdp, horizon, discount, prior=None):
    """By one linear program over every unmerged history: the worst regret, or the Bayesian."""
    earnings, choices = [], []

    def visit(parent, state, step, reach):
        if step == horizon or mdp.terminal[state]:
            return
        choices.append((parent, own := []))
        for action in np.flatnonzero(mdp.allowed[state]):
            own.append(len(earnings))
            earnings.append(discount**step * reach * mdp.rewards[:, state, action])
            for (to, _), chances in listed(mdp, state, action).items():
                visit(own[-1], to, step + 1, reach * chances)

    visit(None, 0, 0, np.ones(mdp.models))
    flows = np.zeros((len(choices), len(earnings) + 1))
    for row, (parent, own) in zip(flows, choices, strict=True):
        row[own] = 1
        if parent is not None:
            row[parent] = -1
    against = np.eye(mdp.models) if prior is None else np.array([prior])
    best = planning.optimum(mdp, discount, horizon).values[:, 0]
    limits = np.column_stack([against @ np.transpose(earnings), np.ones(len(against))])
    objective, begun = np.eye(1, flows.shape[1], len(earnings))[0], np.eye(1, len(flows))[0]
    return linprog(objective, -limits, -against @ best, flows, begun).fun


def played(mdp, model, episode, rng, discount=1.0):
    """The return of one episode, in a loop such as a user would write."""
    states, actions, _ = mdp.labels
    state, earned, weight = 0, 0.0, 1.0
    while (action := episode.act()) is not None:
        outcomes = listed(mdp, state, actions.index(action))
        place = rng.choice(len(outcomes), p=[chances[model] for chances in outcomes.values()])
        state, reward = list(outcomes)[place]
        episode.observe(np.float32(reward), states[state])
        earned, weight = earned + weight * reward, weight * discount
    return earned

"""The names of built-in things. It holds strings only, so that listing them imports nothing."""

ENVIRONMENTS = {
    "highway": "tailwise.driving.highway:Highway",
    "highway-fast": "tailwise.driving.highway:HighwayFast",
    "bandit": "tailwise.envs.bandit:Bandit",
    "cartpole": "tailwise.envs.cartpole:CartPole",
    "pendulum": "tailwise.envs.pendulum:Pendulum",
    "deep-sea": "tailwise.envs.deep_sea:DeepSea",
}
AGENTS = {
    "sentinel": "tailwise.agents.deep.sentinel:Sentinel",
    "dqn": "tailwise.agents.deep.dqn:DQN",
    "c51": "tailwise.agents.deep.dqn:C51",
    "qr-dqn": "tailwise.agents.deep.dqn:QRDQN",
    "bootstrapped-dqn": "tailwise.agents.deep.dqn:BootstrappedDQN",
    "ua-dqn": "tailwise.agents.deep.dqn:UADQN",
    "epsilon-greedy": "tailwise.agents.bandits.rules:EpsilonGreedyBandit",
    "ucb": "tailwise.agents.bandits.rules:UCB",
    "thompson": "tailwise.agents.bandits.rules:ThompsonSampling",
    "sentinel-ac": "tailwise.agents.deep.actor_critic:SentinelAC",
    "ddpg": "tailwise.agents.deep.actor_critic:DDPG",
    "td3": "tailwise.agents.deep.actor_critic:TD3",
    "sampled-q": "tailwise.agents.deep.sampled_q:SampledQ",
    "reinforce": "tailwise.agents.deep.reinforce:Reinforce",
}
PRESETS = {
    "sentinel-paper": "tailwise.agents.deep.sentinel:Sentinel.paper",
}
"""Further names for `--agent`: an agent with other settings than its defaults."""
REFERENCE_POLICIES = ("random", "idle", "brake", "idm")
STUDIES: dict[str, str] = {}
DEFAULT_AGENTS = {"discrete": "sentinel", "continuous": "sentinel-ac"}

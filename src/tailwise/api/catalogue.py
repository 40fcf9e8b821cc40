"""The names of built-in things. It holds strings only, so that listing them imports nothing."""

ENVIRONMENTS = {
    "highway": "tailwise.driving.highway:Highway",
    "highway-fast": "tailwise.driving.highway:HighwayFast",
    "highway-stalled-car": "tailwise.driving.highway:StalledCar",
    "highway-cut-in": "tailwise.driving.highway:CutIn",
    "highway-hard-brake": "tailwise.driving.highway:HardBrake",
    "merge": "tailwise.driving.merge:Merge",
    "intersection": "tailwise.driving.intersection:Intersection",
    "highway-continuous": "tailwise.driving.continuous:HighwayContinuous",
    "bandit": "tailwise.envs.bandit:Bandit",
    "cartpole": "tailwise.envs.cartpole:CartPole",
    "lqr": "tailwise.envs.lqr:LQR",
    "lane-keeping": "tailwise.driving.lane_keeping:LaneKeeping",
    "pendulum": "tailwise.envs.pendulum:Pendulum",
    "deep-sea": "tailwise.envs.deep_sea:DeepSea",
    "chain": "tailwise.envs.chains:Chain",
    "double-loop": "tailwise.envs.chains:DoubleLoop",
    "lava-lake": "tailwise.envs.grids:LavaLake",
    "maze": "tailwise.envs.grids:Maze",
    "mdp": "tailwise.envs.tabular:MDPEnvironment",
    "inverted-pendulum": "tailwise.envs.inverted_pendulum:InvertedPendulum",
    "option": "tailwise.envs.option:Option",
    "gap-acceptance": "tailwise.envs.gap_acceptance:GapAcceptance",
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
    "gittins": "tailwise.agents.bandits.rules:Gittins",
    "sentinel-ac": "tailwise.agents.deep.actor_critic:SentinelAC",
    "mlemtrl": "tailwise.transfer.agent:MLEMTRL",
    "ddpg": "tailwise.agents.deep.actor_critic:DDPG",
    "td3": "tailwise.agents.deep.actor_critic:TD3",
    "sampled-q": "tailwise.agents.deep.sampled_q:SampledQ",
    "reinforce": "tailwise.agents.deep.reinforce:Reinforce",
    "q-learning": "tailwise.agents.bayesian.q_learning:QLearning",
    "psrl": "tailwise.agents.bayesian.psrl:PSRL",
    "mmbi": "tailwise.agents.bayesian.ersbi:MMBI",
    "ersbi": "tailwise.agents.bayesian.ersbi:ERSBI",
    "erspg": "tailwise.agents.bayesian.erspg:ERSPG",
    "bbi": "tailwise.agents.bayesian.bbi:BBI",
}
PRESETS = {
    "sentinel-paper": "tailwise.agents.deep.sentinel:Sentinel.paper",
}
"""Further names for `--agent`: an agent with other settings than its defaults."""
REFERENCE_POLICIES = ("random", "idle", "brake", "idm")
STUDIES = {
    "epistemic-risk": "tailwise.studies.epistemic_risk:study",
    "inferential-induction": "tailwise.studies.inferential_induction:study",
    "sentinel": "tailwise.studies.sentinel:study",
    "bayesian-games": "tailwise.studies.bayesian_games:study",
    "minimax-bayes": "tailwise.studies.minimax_bayes:study",
    "model-transfer": "tailwise.studies.model_transfer:study",
    "exploration": "tailwise.studies.exploration:study",
}
DEFAULT_AGENTS = {"discrete": "sentinel", "continuous": "sentinel-ac"}

"""The DQN family. Each is SENTINEL with another choice of parts, and has no code of its own."""

from tailwise.agents.deep.ensemble_settings import Backup, Members, Stretch
from tailwise.agents.deep.exploration import DiscreteExploration, SampledMember, Thompson
from tailwise.agents.deep.heads import Categorical, Expectation, Head, Quantiles
from tailwise.agents.deep.networks import Network
from tailwise.agents.deep.sentinel import Sentinel
from tailwise.risk import Mean, MeanStd, Risk
from tailwise.settings import NonNegative


class DQN(Sentinel):
    """One network that learns the mean return: double, dueling and multi-step by default."""

    members: Members = 1
    head: Head = Expectation()
    risk: Risk = Mean()
    epistemic_risk: Risk = Mean()
    double: bool = True


class C51(DQN):
    """One categorical distribution (Bellemare et al. 2017). It takes a `risk`."""

    head: Head = Categorical(51)


class QRDQN(DQN):
    """One set of quantiles (Dabney et al. 2018). It takes a `risk`."""

    head: Head = Quantiles(32)


class BootstrappedDQN(DQN):
    """Separate members with randomised priors, one followed per episode (Osband et al. 2018)."""

    members: Members = 10
    network: Network = Network(shared_layers=(), member_layers=(64, 32))
    backup: Backup = "own"
    prior_scale: NonNegative = 4.0
    exploration: DiscreteExploration = SampledMember()
    double: bool = False
    n_steps: Stretch = 1
    """Longer returns would follow other members' actions, and wash out each one's optimism."""


class UADQN(Sentinel):
    """Anchored quantile members. It shuns their aleatory spread, and samples their epistemic one
    (Clements et al. 2019)."""

    members: Members = 3
    network: Network = Network(shared_layers=(), member_layers=(64, 64))
    risk: Risk = MeanStd(0.5)
    epistemic_risk: Risk = Mean()
    ftrl_rate: NonNegative = 0.0
    anchoring: NonNegative = 1e-7
    exploration: DiscreteExploration = Thompson()

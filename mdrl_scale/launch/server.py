"""Start `task=serve`, which is one process and claims no output folder."""

from mdrl_scale.config import Config
from mdrl_scale.launch.signals import Signals
from mdrl_scale.launch.topology import Topology


def start_server(config: Config, topology: Topology, signals: Signals) -> int:
    """Serve until a signal comes, and return the exit status."""
    raise NotImplementedError

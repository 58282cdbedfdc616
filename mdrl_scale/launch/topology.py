"""Find this process's place in the job, from what srun, torchrun or our own parent has set."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from mdrl_scale.config import TrainerSettings
from mdrl_scale.errors import InputError

RENDEZVOUS_FILE = "MDRL_SCALE_RENDEZVOUS_FILE"


@dataclass(frozen=True)
class Topology:
    """Who started the job's processes, how they are spread over nodes, and which one this is."""

    starter: Literal["user", "parent", "torchrun", "srun"] = "user"
    rank: int = 0
    size: int = 1
    local_rank: int = 0
    per_node: tuple[int, ...] = (1,)  # processes on each node

    @property
    def local_size(self) -> int:
        return max(self.per_node)

    def variables(self) -> dict[str, str]:
        """Return the environment variables that torchrun would set, which other libraries read."""
        return {
            "RANK": str(self.rank),
            "WORLD_SIZE": str(self.size),
            "LOCAL_RANK": str(self.local_rank),
            "LOCAL_WORLD_SIZE": str(self.local_size),
        }

    def check(self, trainer: TrainerSettings) -> None:
        """Refuse settings that describe another job than the one that was started."""
        devices, nodes = trainer.devices, trainer.num_nodes
        if self.per_node == (devices,) * nodes or self.size == nodes == 1:
            return
        asked = f"trainer.num_nodes={nodes} trainer.devices={devices}"
        if self.starter == "torchrun":
            line = f"torchrun --nnodes={nodes} --nproc-per-node={devices} -m mdrl_scale"
        else:
            line = f"srun --kill-on-bad-exit --nodes={nodes} --ntasks-per-node={devices} mdrl-scale"
        advice = f"Use: {line} {asked} ..."
        if self.size == 1:
            raise InputError(f"{asked} needs a process on each node, but this is one. {advice}")
        if len(set(self.per_node)) == 1:
            advice += (
                f" Or keep these processes, and set trainer.num_nodes={len(self.per_node)} "
                f"trainer.devices={self.local_size}."
            )
        raise InputError(
            f"{self.starter} started {self.size} tasks on {len(self.per_node)} node(s), "
            f"which does not match {asked}. {advice}"
        )


def find_topology(environment: Mapping[str, str]) -> Topology:
    """Read the topology. A lone SLURM task counts as the user's, as it may be a shell."""
    if "RANK" in environment and int(environment.get("WORLD_SIZE", 1)) > 1:
        size = int(environment["WORLD_SIZE"])
        local_size = int(environment.get("LOCAL_WORLD_SIZE", 1))
        return Topology(
            "parent" if RENDEZVOUS_FILE in environment else "torchrun",
            int(environment["RANK"]),
            size,
            int(environment.get("LOCAL_RANK", 0)),
            (local_size,) * (size // local_size),
        )
    # A batch script has SLURM_NTASKS and SLURM_PROCID too. Only srun's tasks have a step.
    if int(environment.get("SLURM_STEP_NUM_TASKS", 1)) > 1:
        runs = re.findall(r"(\d+)(?:\(x(\d+)\))?", environment["SLURM_STEP_TASKS_PER_NODE"])
        return Topology(
            "srun",
            int(environment["SLURM_PROCID"]),
            int(environment["SLURM_STEP_NUM_TASKS"]),
            int(environment["SLURM_LOCALID"]),
            tuple(int(tasks) for tasks, nodes in runs for _ in range(int(nodes or 1))),
        )
    return Topology()

"""The few things that a job asks of SLURM."""

import os
import re
import subprocess

from mdrl_scale.errors import MDRLError
from mdrl_scale.launch.failure import say


def rendezvous_address() -> dict[str, str]:
    """Return the address and port of rank 0, from the environment or else from SLURM."""
    address = os.environ.get("MASTER_ADDR")
    if not address:
        try:
            node = _scontrol("show", "hostnames", os.environ["SLURM_STEP_NODELIST"]).split()[0]
            known = re.search(r"\bNodeAddr=(\S+)", _scontrol("show", "node", node))
        except MDRLError as error:
            raise MDRLError(f"{error} Export MASTER_ADDR, the first node's address.") from None
        address = known[1] if known else node
    # Below the ports that the kernel hands out, and apart for jobs and steps that share a node.
    offset = int(os.environ["SLURM_JOB_ID"]) + 997 * int(os.environ.get("SLURM_STEP_ID", 0))
    port = os.environ.get("MASTER_PORT") or str(20000 + offset % 10000)
    return {"MASTER_ADDR": address, "MASTER_PORT": port}


def requeue() -> None:
    """Put this job back in the queue, if it is a SLURM job."""
    job = os.environ.get("SLURM_JOB_ID")
    if job is None:
        return
    if "SLURM_ARRAY_TASK_ID" in os.environ:
        # One task of an array has the array's own id, which would requeue all of them.
        job = f"{os.environ['SLURM_ARRAY_JOB_ID']}_{os.environ['SLURM_ARRAY_TASK_ID']}"
    say(f"Requeueing job {job}.")
    try:
        _scontrol("requeue", job)
    except MDRLError as error:
        say(f"mdrl-scale: {error} Submit the same script again.")


def _scontrol(*arguments: str) -> str:
    command = ["scontrol", *arguments]
    try:
        done = subprocess.run(command, capture_output=True, text=True, timeout=120)
    except (OSError, subprocess.TimeoutExpired) as error:
        raise MDRLError(f"`{' '.join(command)}` failed: {error}.") from None
    # A requeue ends the job's processes, and `scontrol` may be among them.
    if done.returncode > 0:
        raise MDRLError(f"`{' '.join(command)}` failed: {done.stderr.strip()}.")
    return done.stdout

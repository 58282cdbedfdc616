import os

# Set before the numerical libraries load: spinning threads starve the other test processes.
os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
os.environ["WANDB_MODE"] = "offline"

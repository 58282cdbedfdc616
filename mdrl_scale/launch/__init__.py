"""From a checked config to running processes: their ranks, devices, signals and output folder.

`start` is the way in. It runs `rank.run_rank` in this process, or in workers that `children`
starts.

Thread counts and signal handlers must be set before numpy and torch load. So `devices` and
`earlier_results` are imported late, and nothing else here imports those libraries at the top.
"""

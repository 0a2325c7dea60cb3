"""Actions, probes and rollbacks for Chaos Toolkit.

Each takes the daemon's `url`, and reads `token` and `ca_file` from the activity's secrets. What is
not given comes from the environment, as for `pgchaos.Client`.
"""

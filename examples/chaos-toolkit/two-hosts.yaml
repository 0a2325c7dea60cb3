# Needs a pgchaos daemon on each host: see docs/chaos-toolkit.md.
title: The workers on two hosts lose their connections together
description: One host's connections are reset, while the other's are told that the server is shutting down.

# Change any of these with --var NAME=VALUE.
configuration:
  host_a: https://host-a.example:7450
  host_b: https://host-b.example:7450
  workers_a: /system.slice/worker.service
  workers_b: /system.slice/worker.service
  postgres_port: 5432

secrets:
  host_a:
    token: { type: env, key: HOST_A_TOKEN }
  host_b:
    token: { type: env, key: HOST_B_TOKEN }

# By default, an interrupted run is not rolled back.
runtime:
  rollbacks:
    strategy: always

steady-state-hypothesis:
  title: The faults fire, and every worker gets an answer from Postgres again
  probes:
    - name: host-a-is-enabled
      type: probe
      tolerance: true
      provider:
        type: python
        module: pgchaos.chaostoolkit.probes
        func: is_enabled
        secrets: [host_a]
        arguments: { url: "${host_a}" }
    - name: host-b-is-enabled
      type: probe
      tolerance: true
      provider:
        type: python
        module: pgchaos.chaostoolkit.probes
        func: is_enabled
        secrets: [host_b]
        arguments: { url: "${host_b}" }
    # Chaos Toolkit carries on after a failed action. This probe keeps such a run from passing.
    - name: every-fault-fired
      type: probe
      tolerance: true
      provider:
        type: python
        module: pgchaos.chaostoolkit.probes
        func: faults_fired
    - name: host-a-is-healthy
      type: probe
      tolerance: true
      provider:
        type: python
        module: pgchaos.chaostoolkit.probes
        func: agents_healthy
        secrets: [host_a]
        arguments: { url: "${host_a}" }
    - name: host-b-is-healthy
      type: probe
      tolerance: true
      provider:
        type: python
        module: pgchaos.chaostoolkit.probes
        func: agents_healthy
        secrets: [host_b]
        arguments: { url: "${host_b}" }

method:
  - name: reset-on-host-a
    type: action
    provider:
      type: python
      module: pgchaos.chaostoolkit.actions
      func: inject
      secrets: [host_a]
      arguments:
        url: ${host_a}
        target: { cgroup: "${workers_a}" }
        port: ${postgres_port}
        kind: reset
        every: 1m
        for: 5m
  - name: shutdown-on-host-b
    type: action
    provider:
      type: python
      module: pgchaos.chaostoolkit.actions
      func: inject
      secrets: [host_b]
      arguments:
        url: ${host_b}
        target: { cgroup: "${workers_b}" }
        port: ${postgres_port}
        kind: error
        sqlstate: 57P01
        every: 1m
        for: 5m

rollbacks:
  - name: roll-back-both-hosts
    type: action
    provider:
      type: python
      module: pgchaos.chaostoolkit.actions
      func: roll_back

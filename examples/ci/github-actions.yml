# Copy this to .github/workflows/chaos.yml. It runs the pgchaos.toml that `pgchaos init` starts for you.
#
# Set two variables of your repository: PGCHAOS_GIT, the URL of pgchaos's sources, and PGCHAOS_REV,
# the commit to use.
name: chaos

on:
  pull_request:
  workflow_dispatch:
    inputs:
      seed:
        description: The seed of a failed run, to repeat it
        required: false

permissions:
  contents: read

jobs:
  experiment:
    # A whole virtual machine, with sudo. A job in a `container:` cannot load eBPF programs.
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4

      - uses: actions/cache@v4
        id: cache
        with:
          path: ~/pgchaos
          key: pgchaos-ubuntu-24.04-${{ vars.PGCHAOS_REV }}

      - name: Build pgchaos
        if: steps.cache.outputs.cache-hit != 'true'
        env:
          PGCHAOS_GIT: ${{ vars.PGCHAOS_GIT }}
          PGCHAOS_REV: ${{ vars.PGCHAOS_REV }}
        run: |
          rustup toolchain install stable --profile minimal
          cargo +stable install --locked --git "$PGCHAOS_GIT" --rev "$PGCHAOS_REV" --root ~/pgchaos chaos-user

      - name: Check the host
        run: |
          sudo install ~/pgchaos/bin/pgchaos /usr/local/bin
          sudo apt-get update
          sudo apt-get install --yes postgresql
          sudo pgchaos doctor

      # Install what your agents need here.

      # Only "held" exits 0, so a run that proved nothing fails the job too. sudo resets PATH, on
      # which the agents' interpreter may be.
      - name: Run the experiment
        env:
          SEED: ${{ inputs.seed }}
        run: |
          sudo env "PATH=$PATH" PGCHAOS_ENABLED=true \
            pgchaos run pgchaos.toml --out chaos-report ${SEED:+--seed "$SEED"}

      - name: Keep the report
        if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v4
        with:
          name: chaos-report
          path: chaos-report

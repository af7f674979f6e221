# Needs a self-hosted aarch64 runner labelled `npu`, with CANN, and torch and torch_npu 2.13 in its python3.
# Pull requests never run here: they would run a stranger's code on the machine.
name: Nightly campaign on NPUs

on:
  schedule:
    - cron: "17 18 * * *"
  workflow_dispatch:
    inputs:
      minutes:
        description: Length of each campaign
        type: number
        default: 120

permissions:
  contents: read

concurrency:
  group: nightly-npu

jobs:
  fuzz:
    runs-on: [self-hosted, linux, ARM64, npu]
    timeout-minutes: 720
    strategy:
      fail-fast: false
      max-parallel: 1 # a campaign takes every device
      matrix:
        backend: [eager, inductor]
    steps:
      - uses: actions/checkout@v4
      - name: Restore the example database
        uses: actions/cache/restore@v4
        with:
          path: findings
          key: findings-${{ matrix.backend }}-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: findings-${{ matrix.backend }}-
      - name: Fuzz
        run: ci/nightly --backend "$BACKEND" --minutes "$MINUTES" --seed "$GITHUB_RUN_NUMBER"
        env:
          BACKEND: ${{ matrix.backend }}
          MINUTES: ${{ inputs.minutes || 120 }}
      - name: Keep the example database
        uses: actions/cache/save@v4
        if: always() && hashFiles('findings/*') != ''
        with:
          path: findings
          key: findings-${{ matrix.backend }}-${{ github.run_id }}-${{ github.run_attempt }}
      - uses: actions/upload-artifact@v4
        if: always()
        with:
          name: findings-${{ matrix.backend }}
          path: |
            findings
            campaign.txt

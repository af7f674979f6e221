name: Pull request

on:
  pull_request:
  push:
    branches: [main]

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  check:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
          cache: pip
          cache-dependency-path: ci/constraints.txt
      - uses: mamba-org/setup-micromamba@v2 # for actionlint
      - run: bash .ci/run
      - name: Fuzz the passes on the CPU
        run: .venv/bin/fxproof fuzz --minutes 3 --seed "$GITHUB_RUN_NUMBER" --out findings
      - uses: actions/upload-artifact@v4
        if: failure()
        with:
          name: findings
          path: findings
          if-no-files-found: ignore

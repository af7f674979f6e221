# Not run for each pull request: its torch is a download of several gigabytes.
name: Oldest torch and Z3

on:
  schedule:
    - cron: "41 3 * * 1"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: ci/oldest
        env:
          PIP_NO_CACHE_DIR: "1" # the runner's disk is small

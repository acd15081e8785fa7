name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  check:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7 # for the check of the wheel
        with:
          python-version: "3.15"
      - uses: actions/setup-python@v7
        with:
          python-version-file: .python-version
      - uses: mamba-org/setup-micromamba@v3 # for actionlint
        with:
          micromamba-binary-path: ${{ runner.temp }}/bin/micromamba
      - run: .ci/run

# Copy this to .github/workflows/fnocheck.yml. Set SUBJECT, and list fnocheck in requirements.txt.
name: fnocheck

on: [push, pull_request]

permissions:
  contents: read

env:
  SUBJECT: subject.py:Mine

jobs:
  shard:
    runs-on: ubuntu-latest
    strategy:
      fail-fast: false
      matrix:
        shard: [1, 2]
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version: "3.15" # or 3.14, where a dependency of your subject needs it
      - run: pip install -r requirements.txt
      # The job `verdict` decides the result. It also fails if this step writes no report.
      - run: fnocheck run --subject "$SUBJECT" --profile deep --shard "$SHARD" --out shard
        continue-on-error: true
        env:
          SHARD: ${{ matrix.shard }}/${{ strategy.job-total }}
      - uses: actions/upload-artifact@v7
        with:
          name: shard-${{ matrix.shard }}
          path: shard/report.json

  verdict:
    needs: shard
    if: ${{ !cancelled() }}
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version: "3.15" # or 3.14, where a dependency of your subject needs it
      - run: pip install -r requirements.txt
      - uses: actions/download-artifact@v8
        with:
          pattern: shard-*
          path: shards
      - run: fnocheck merge shards/*
      - if: ${{ !cancelled() }}
        run: cat fnocheck-report/report.md >> "$GITHUB_STEP_SUMMARY"
      - if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v7
        with:
          name: fnocheck-report
          path: fnocheck-report

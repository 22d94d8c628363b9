name: CI

on:
  push:
    branches: [main]
  pull_request:
  workflow_call:

permissions:
  contents: read

jobs:
  checks:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      # The runner has Chromium and its driver already.
      - run: sudo apt-get update && sudo apt-get install -y ccache qemu-user fonts-noto-cjk
      - run: .ci/run

  oldest-and-newest:
    runs-on: ubuntu-latest
    strategy:
      matrix:
        python: ["3.10", "3.15"]
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: ${{ matrix.python }}
      - run: make test

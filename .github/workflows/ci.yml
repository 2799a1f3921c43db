name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-latest
    container: debian:12 # the formatters' and compilers' versions are this release's
    timeout-minutes: 60
    steps:
      - run: apt-get update -qq && apt-get install -qq -y ca-certificates git
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0 # tests/docs takes the release's examples from the history
      - uses: mamba-org/setup-micromamba@v2 # for the llama.cpp that the tests compare with
        with:
          init-shell: none
      - run: .ci/run

name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

jobs:
  checks:
    runs-on: ubuntu-24.04
    container:
      image: debian:12
      # Tests that kill processes need something to reap the orphans.
      options: --init
    timeout-minutes: 90
    steps:
      # Without git, the checkout would be a plain folder, in which .ci/run cannot list the project's files.
      - run: apt-get update && apt-get install -y --no-install-recommends ca-certificates git
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - run: .ci/run

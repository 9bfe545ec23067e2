name: CI
on:
  push:
    branches: [main]
  pull_request:
permissions:
  contents: read
jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    # The test cluster unpacks Debian's packages, and makes namespaces and network links.
    container:
      image: docker.io/library/rust:1.96-bookworm
      options: --privileged
    steps:
      - uses: actions/checkout@v4
        with: {persist-credentials: false}
      - run: apt-get update && apt-get install --yes iproute2 openssh-client procps python3-venv shellcheck sudo
      - uses: mamba-org/setup-micromamba@v2
        with: {init-shell: none, micromamba-binary-path: /usr/local/bin/micromamba}
      - run: .ci/run

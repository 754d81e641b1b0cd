name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  linux:
    name: Linux, everything
    runs-on: ubuntu-latest
    timeout-minutes: 30
    container:
      # Debian 12 has git 2.39, the oldest that is supported, and the packages that .ci/run asks for.
      image: rust:1.95-bookworm
      # Some tests make pid and time namespaces, and many leave orphans for an init to reap.
      options: --privileged --init
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      # For the tools that Debian lacks.
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      - run: rustup component add clippy rustfmt
      - run: rustup target add aarch64-apple-darwin
      - run: .ci/run

  # The tests that drive the binary, and those of tenure-lock's crashes, read /proc. They do not run
  # here, so a pass says far less than one on Linux. See docs/macos.md.
  macos:
    name: macOS, unit tests, demo and doctor
    runs-on: macos-latest
    timeout-minutes: 30
    env:
      RUSTUP_TOOLCHAIN: "1.95"
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal
      - run: cargo install --debug --locked --path .
      - run: cargo test --locked --workspace --lib --bins
      - name: Work a backlog, with a race and a killed agent
        if: ${{ !cancelled() }}
        run: tenure demo
      - name: Race locks and leases, and try the guard
        if: ${{ !cancelled() }}
        run: |
          git switch -C probe
          tenure doctor

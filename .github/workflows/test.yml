name: Test

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    strategy:
      fail-fast: false
      matrix:
        runner: [ubuntu-24.04, macos-15]
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - name: Let the sandbox make user namespaces
        if: runner.os == 'Linux'
        run: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      - name: Install the GNU tools that the tests' scripts use
        if: runner.os == 'macOS'
        run: brew install coreutils gnu-sed
      - name: Test
        run: |
          rustup toolchain install 1.95 --profile minimal --component clippy
          cargo +1.95 clippy --locked --all-targets -- -D warnings
          cargo +1.95 test --locked --no-fail-fast

# Builds one abi3 wheel for each platform, tests it there, and keeps it as an artifact.
name: Wheels

on:
  push:
    tags: ["v*"]
  pull_request:
    paths: ["python/**", ".github/workflows/wheels.yml"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  wheel:
    strategy:
      fail-fast: false
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm, macos-15, macos-15-intel]
    runs-on: ${{ matrix.runner }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          # The oldest that the wheel supports.
          python-version: "3.10"
      - uses: PyO3/maturin-action@v1
        with:
          args: --release --locked --manifest-path python/Cargo.toml --out dist
          manylinux: "2_28"
          rust-toolchain: stable
      - name: Test the wheel
        run: |
          wheels=(dist/*.whl)
          python -m pip install "${wheels[0]}[test]"
          pytest python/tests
      - uses: actions/upload-artifact@v4
        with:
          name: wheel-${{ matrix.runner }}
          path: dist/*.whl

# Builds Lockstep on Apple silicon and checks it with trainctl doctor. See docs/macos.md.
name: macOS

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: macos-${{ github.ref }}
  cancel-in-progress: true

jobs:
  doctor:
    runs-on: macos-15
    timeout-minutes: 120
    steps:
      - uses: actions/checkout@v4
      - name: Install micromamba
        run: brew install micromamba
      - name: Restore compiled objects
        uses: actions/cache@v4
        with:
          path: ~/.cache/lockstep/bazel
          key: bazel-macos-${{ github.sha }}
          restore-keys: bazel-macos-
      # /bin/bash is the 3.2 that macOS ships.
      - name: Build
        run: /bin/bash ./dev build
      - name: Check the devices against the reference kernels
        run: /bin/bash ./trainctl doctor
      - name: Test the calls of the operating system
        if: ${{ !cancelled() }}
        run: /bin/bash ./dev test //kernels/base/...

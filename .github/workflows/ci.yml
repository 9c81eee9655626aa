name: CI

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
        os: [ubuntu-latest, macos-latest, windows-latest]
        python: ["3.11", "3.13", "3.14"]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 60
    defaults:
      run:
        working-directory: my course # a space, as learners' paths often have
    steps:
      - uses: actions/checkout@v4
        with:
          path: my course
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
          cache: pip
          cache-dependency-path: my course/constraints.txt
      - run: python run.py pins
        if: matrix.os == 'ubuntu-latest' && matrix.python == '3.11'
      - run: python run.py lint
        if: matrix.os == 'ubuntu-latest' && matrix.python == '3.11'
      - run: python run.py test
      - run: python run.py test --lessons
      - run: cat .venv/rlcourse-setup.log
        if: failure()

"""The checks of `./dev gpu-bundle`. All but the benchmark need only Python 3.11 itself."""

"""The benchmarks. docs/benchmarks.md has their method and their figures."""

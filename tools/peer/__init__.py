"""What the interoperability tests and the benchmarks share: PyTorch's side of a job."""

"""What the benchmarks share: their data, the paper's shapes and the stock stack."""

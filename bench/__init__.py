"""Benchmarks: malbeot beside its peers, on the same weights and cores."""

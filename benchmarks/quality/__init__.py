"""Every method beside its peer, on data of many shapes. See docs/benchmarks/quality.md."""

"""Every trainer and reducer beside its peer, on data of many shapes. See docs/quality.md."""

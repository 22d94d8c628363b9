"""Where text comes from: files, records, tables and Python objects."""

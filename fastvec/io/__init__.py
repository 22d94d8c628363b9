"""Reading and writing files: paths and URLs, compression, atomic writes and the `.fv` container."""

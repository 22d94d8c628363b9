"""From files and Python objects to word ids."""

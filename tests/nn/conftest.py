from importlib.util import find_spec

# `make test` installs PyTorch only where it finds a CPU build.
collect_ignore = [] if find_spec("torch") else ["test_against_torch.py"]

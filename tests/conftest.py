import os

# Tests run side by side, so each process keeps to one core.
os.environ["OMP_NUM_THREADS"] = "1"

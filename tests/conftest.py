import os
import signal

# Tests run side by side, so each process keeps to one core.
os.environ["OMP_NUM_THREADS"] = "1"

# A background job starts with Ctrl-C ignored, and would pass that on to the commands that the tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)

"""What the entry points share."""

import gc
import os
import sys
from collections.abc import Callable

import tyro

from training.errors import UserError


def run_command(main: Callable[..., int | None]) -> None:
    """Calls `main` with the command line's arguments, and exits with the status that it returns."""
    gc.set_threshold(100_000)  # importing torch makes so many objects that collecting every 700 costs a second
    try:
        status = tyro.cli(main)
        sys.stdout.flush()
    except UserError as error:
        print(error, file=sys.stderr)
        status = 2
    except KeyboardInterrupt:
        print("Interrupted.", file=sys.stderr)
        status = 130
    except BrokenPipeError:  # as in `python show_data.py --jsonl 1000 | head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        status = 141
    gc.freeze()  # or Python would go through them all again as it exits
    sys.exit(status)

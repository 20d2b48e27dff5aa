"""Trains many models and tabulates them: python sweep.py [sweeps/NAME.yaml] [key=a,b,c ...]."""

from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Literal

from tyro.conf import Positional

from main import train
from sweeping import local
from sweeping.conduct import Conductor
from sweeping.executor import Executor
from sweeping.grid import Sweep, choose_sweep, parse_values
from tracking import loggers
from training import imports
from training.cli import run_command
from training.errors import UserError
from training.settings import split_arguments


def main(
    settings: Positional[tuple[str, ...]] = (),
    seeds: str | None = None,
    depths: str | None = None,
    dims: str | None = None,
    lrs: str | None = None,
    epochs: str | None = None,
    only: tuple[str, ...] = (),
    workers: int | None = None,
    executor: Literal["local", "slurm", "clearml"] = "local",
    queue: str = "",
    output_csv: Path = Path("sweep.csv"),
    dry_run: bool = False,
    retry_failed: bool = False,
    rerun_stale: bool = False,
    keep_stale: bool = False,
) -> int:
    """Run a sweep. Running it again skips finished runs and resumes interrupted ones.

    Args:
        settings: A sweep file or a run's config, then key=a,b,c pairs. Keys alone sweep config.yaml. With neither,
            sweeps/default.yaml.
        seeds: Values of seed, such as 0,1,2 or 0-9.
        depths: Values of model.num_layers.
        dims: Values of model.hidden_size.
        lrs: Values of optimizer.lr.
        epochs: Values of trainer.epochs, in place of the step budget.
        only: Keep only the runs that match these key=a,b pairs; `dataset` is a key too.
        workers: Runs at a time. By default one for each GPU, or else one for each core, up to 8.
        executor: Where to run: here, as a Slurm job array with the sweep file's `slurm:` settings, or on ClearML.
        queue: The ClearML queue whose agents run the sweep, with --executor clearml.
        output_csv: Where to write the table.
        dry_run: Check and list the runs, and write nothing.
        retry_failed: Also run those that failed or diverged.
        rerun_stale: Also run those that finished before the code that they ran was edited.
        keep_stale: From now on count those as finished, and resume interrupted ones: the edit cannot affect them.
    """
    imports.refresh()
    if workers is not None and (workers < 1 or executor != "local"):
        raise UserError("--workers must be at least 1, and is for local sweeps. Slurm takes slurm.parallelism.")
    if rerun_stale and keep_stale:
        raise UserError("Give --rerun-stale or --keep-stale, not both.")
    flags = {"--depths": depths, "--dims": dims, "--lrs": lrs, "--epochs": epochs, "--seeds": seeds}
    name, sweep = choose_sweep(*split_arguments(settings), flags)
    stray, wanted = split_arguments(only)
    if stray:
        raise UserError(f'--only takes key=value pairs, not "{stray}". Name the sweep file before it.')
    execute = None if dry_run else choose_executor(executor, sweep, workers, queue)

    from sweeping.plan import plan  # needs torch, which is slow to import

    pattern = {key: parse_values(key, text) for key, text in wanted.items()}
    runs = plan(sweep, pattern, here=executor == "local", reuse=True)
    conductor = Conductor(name, sweep.columns, runs, output_csv, retry_failed, rerun_stale, keep_stale)
    if execute is None:
        conductor.to_do(list_all=True)
        return 0
    for logger in {run.config.logger for run in runs}:
        loggers.check(logger)
    import_module("trainer")  # a mistake in it shows here once, and not in every worker
    score = execute if executor == "slurm" else partial(local.execute, count=workers)  # where the checkpoints are
    return conductor.conduct(execute, train, loggers.follow_sweep, score)


def choose_executor(name: str, sweep: Sweep, workers: int | None, queue: str) -> Executor:
    if queue and name != "clearml":
        raise UserError("--queue is for --executor clearml.")
    if name == "local":
        return partial(local.execute, count=workers)
    if name == "slurm":
        from sweeping import slurm

        slurm.check_available()
        return partial(slurm.execute, settings=sweep.slurm)
    feature = name.replace("clearml", "clearml-agent")
    raise UserError(f"--executor {name} needs code that this project lacks. Run: trainite add --feature {feature}")


if __name__ == "__main__":
    run_command(main)

"""Trains one model: python main.py [config.yaml] [key=value ...], or python main.py --resume RUN_DIR."""

from pathlib import Path

from tyro.conf import Positional

from tracking import mirror
from training import run_folder
from training.cli import run_command
from training.errors import UserError
from training.provenance import read_sources
from training.settings import config_from_arguments, load_config


def main(settings: Positional[tuple[str, ...]] = (), resume: Path | None = None) -> int:
    """Train a model, and score it at every test length.

    Args:
        settings: A config file (config.yaml if none is named), then key=value pairs such as optimizer.lr=3e-4.
        resume: The folder of an interrupted run, to go on from its last checkpoint.
    """
    if resume and settings:
        raise UserError(f"--resume takes its settings from {resume / 'config.yaml'}, and no others.")
    if resume and not (resume / "config.yaml").exists() and (inside := sorted(resume.glob("[!.]*/last.pt"))):
        raise UserError(f"{resume} holds runs. Name one of them, such as {inside[-1].parent}.")
    config = load_config(resume / "config.yaml") if resume else config_from_arguments(settings)
    if resume and (result := run_folder.read_result(resume)) and result["status"] in run_folder.FINISHED:
        print(f"{resume} has already finished ({result['status']}).")
        return int(result["status"] != "completed")
    if config.logger == "clearml":
        mirror.check_credentials()
    read_sources()  # as they are about to be imported, whatever is edited later

    # torch takes seconds to import, so --help and most mistakes are dealt with first.
    from training.experiment import Experiment

    experiment = Experiment(config)
    folder = resume or run_folder.create(experiment.config)

    from training.run import Interrupted, run

    try:
        with run_folder.claim(folder):
            return int(run(experiment, folder)["status"] != "completed")
    except Interrupted as stop:
        return 128 + stop.signals[0]


if __name__ == "__main__":
    run_command(main)

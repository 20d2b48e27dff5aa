"""`.trainite/`: the answers and the files as first rendered, by which a user's edits are told from ours."""

import io
import json
import zipfile
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from trainite import __version__
from trainite.answers import Answers
from trainite.errors import UserError

FORMAT = 1
FOLDER = ".trainite"
ANSWERS = f"{FOLDER}/answers.json"
ARCHIVE = f"{FOLDER}/rendered.zip"


@dataclass(frozen=True)
class Record:
    version: str
    answers: Answers
    files: dict[str, bytes]


def record_files(answers: Answers, files: dict[str, bytes]) -> dict[str, bytes]:
    buffer = io.BytesIO()
    # No dates, no host system and no compression (zlib builds differ): the same files give the same archive.
    with zipfile.ZipFile(buffer, "w") as archive:
        for path, content in sorted(files.items()):
            member = zipfile.ZipInfo(path)
            member.create_system, member.external_attr = 3, 0o100644 << 16
            archive.writestr(member, content)
    summary = {"format": FORMAT, "version": __version__, "answers": asdict(answers)}
    return {ANSWERS: (json.dumps(summary, indent=2, ensure_ascii=False) + "\n").encode(), ARCHIVE: buffer.getvalue()}


def read_record(project: Path) -> Record:
    try:
        summary = json.loads((project / ANSWERS).read_bytes())
        if summary["format"] > FORMAT:
            raise UserError(f"{project / FOLDER} was written by a newer trainite ({summary['version']}).")
        values: dict[str, Any] = {k: tuple(v) if isinstance(v, list) else v for k, v in summary["answers"].items()}
        with zipfile.ZipFile(project / ARCHIVE) as archive:
            files = {_checked(member): archive.read(member) for member in archive.infolist()}
        return Record(summary["version"], Answers(**values), files)
    except (OSError, ValueError, LookupError, TypeError, AttributeError, RuntimeError, EOFError) as error:
        raise UserError(f"{project / FOLDER} is missing or damaged: {error}") from error
    except zipfile.BadZipFile as error:
        raise UserError(f"{project / ARCHIVE} is damaged: {error}") from error


def _checked(member: zipfile.ZipInfo) -> str:
    path = member.filename
    if "\\" in path or ":" in path or {"", ".", "..", ".git", FOLDER} & set(path.lower().split("/")):
        raise ValueError(f'"{path}" is not the path of a project file')
    if member.compress_type != zipfile.ZIP_STORED:
        raise ValueError(f'"{path}" is compressed, so trainite did not write it')
    return path

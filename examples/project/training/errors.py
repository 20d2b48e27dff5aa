from collections.abc import Iterable
from difflib import get_close_matches


class UserError(Exception):
    """A mistake in a config, file or command. It is shown as one message, without a traceback."""


def suggest(name: str, known: Iterable[str], prefix: str = "") -> str:
    """A sentence that names the nearest of the known names, or else all of them."""
    known = list(dict.fromkeys(known))
    elsewhere = [each for each in known if each.endswith("." + name.rpartition(".")[2])]  # as `lr` is, in `optimizer`
    if nearest := elsewhere or get_close_matches(name, known, n=1, cutoff=0.5):
        return f'Did you mean "{prefix}{nearest[0]}"?'
    return f"Known: {', '.join(known) or 'none'}."

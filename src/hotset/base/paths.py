"""Where hotset keeps its files."""

from pathlib import Path

import platformdirs


def data_dir() -> Path:
    return platformdirs.user_data_path("hotset", appauthor=False)


def config_dir() -> Path:
    return platformdirs.user_config_path("hotset", appauthor=False)


def analysis_cache_dir() -> Path:
    """What `hotset analyze` has worked out, which quotes first prompts and file names."""
    return platformdirs.user_cache_path("hotset", appauthor=False) / "analyze"


def private_file(path: Path) -> Path:
    """Make the file and its folder, if they are missing, for their owner alone."""
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    # Touching a database that this process has open would drop its file locks.
    if not path.exists():
        path.touch(mode=0o600)
    return path

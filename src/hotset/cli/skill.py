"""`hotset skill`: the skill file."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from cyclopts import App, Parameter

from hotset import skill
from hotset.errors import HotsetError
from hotset.hooks.install import claude_folder

command = App(help="Install the skill that teaches an agent to treat its context as a cache.")


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class Where:
    project: Annotated[bool, Parameter(negative="")] = False
    """Use .claude/skills in the working folder, and not in your home."""
    to: Path | None = None
    """Another agent's skills folder."""
    force: Annotated[bool, Parameter(negative="")] = False
    """Go on even if the installed copy was edited."""

    @property
    def file(self) -> Path:
        if self.project and self.to:
            raise HotsetError("give --project or --to, not both.")
        return skill.place_in(self.to or claude_folder(self.project) / "skills")


HOME = Where()


@command.command
def install(*, where: Where = HOME) -> None:
    """Put SKILL.md where Claude Code finds it."""
    skill.install(where.file, force=where.force)
    print(f"Installed {where.file}")


@command.command
def uninstall(*, where: Where = HOME) -> None:
    """Remove it."""
    removed = skill.uninstall(where.file, force=where.force)
    print(f"Removed {where.file}" if removed else f"There is no skill at {where.file}")


@command.command
def show() -> None:
    """Print it."""
    print(skill.text(), end="")

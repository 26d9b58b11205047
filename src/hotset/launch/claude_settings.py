"""Claude Code's settings, as one launch of it would load them."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from hotset.errors import HotsetError
from hotset.launch.plan import occurrences, options_of, read_config, reading, table

BASE_URL = "ANTHROPIC_BASE_URL"
BEDROCK = "CLAUDE_CODE_USE_BEDROCK"
_CLOUD_URLS = {
    BEDROCK: "ANTHROPIC_BEDROCK_BASE_URL",
    "CLAUDE_CODE_USE_VERTEX": "ANTHROPIC_VERTEX_BASE_URL",
}
OWN_FILE = "hotset-claude-"
"""How the name of a settings file that hotset has written begins."""
_CLOUD = re.compile(r"CLAUDE_CODE_USE_(FOUNDRY|MANTLE|ANTHROPIC_\w+)")
_NETWORK = re.compile(r"(https?|no)_proxy|NODE_EXTRA_CA_CERTS|AWS_\w+", re.I)
"""Variables that hotset needs too, to reach the provider."""
_URLS = (BASE_URL, *_CLOUD_URLS.values())
_BESIDE_THE_FILE = re.compile(r'"(?:Read|Edit|Write)\(/(?!/)')
_PROJECT_FILES = {"project": "settings.json", "local": "settings.local.json"}


class ClaudeSettings:
    """The `env` of a settings file beats the environment, and `--settings` beats both."""

    def __init__(self, args: Sequence[str], environment: Mapping[str, str]):
        # Only the last --settings counts.
        self.flag = next((value for _, value in [*occurrences(args, "--settings")][::-1]), "{}")
        self.flagged = _flagged(self.flag)
        self._layers = [*_files(args, environment), ("--settings", self.flagged)]
        self.configured = {
            k: v for _, layer in self._layers for k, v in table(layer, "env").items()
        }
        """The variables that its settings set."""
        self.env = {**environment, **self.configured}

    def value(self, name: str) -> Any:
        return next((layer[name] for _, layer in reversed(self._layers) if name in layer), None)

    def where(self, variable: str) -> str:
        """The variable's name, with the file that sets it if one does."""
        places = (place for place, layer in self._layers[::-1] if variable in table(layer, "env"))
        return next((f"{variable} in {place}" for place in places), variable)

    def is_on(self, variable: str) -> bool:
        return str(self.env.get(variable)).lower() in ("1", "true", "yes", "on")

    def refuse_clouds(self) -> None:
        for name in self.env:
            if _CLOUD.fullmatch(name) and self.is_on(name):
                raise HotsetError(
                    f"{name} is set, and hotset does not speak that API. Unset it to use hotset."
                )

    @property
    def url_variable(self) -> str:
        """The one that says where its requests go."""
        return next((url for cloud, url in _CLOUD_URLS.items() if self.is_on(cloud)), BASE_URL)

    @property
    def may_use_login(self) -> bool:
        """Its login is its own secret, so all that shows is that nothing else is set up."""
        keyed = self.env.get("ANTHROPIC_API_KEY") or self.env.get("ANTHROPIC_AUTH_TOKEN")
        return self.url_variable == BASE_URL and not (keyed or self.value("apiKeyHelper"))

    @property
    def network(self) -> dict[str, str]:
        return {k: str(v) for k, v in self.configured.items() if _NETWORK.fullmatch(k)}

    @property
    def compacts(self) -> bool:
        disabled = self.is_on("DISABLE_AUTO_COMPACT") or self.is_on("DISABLE_COMPACT")
        return not disabled and self.value("autoCompactEnabled") is not False

    @property
    def flag_can_move(self) -> bool:
        """A rule's path that starts with one slash is relative to the file that holds it."""
        return _is_json(self.flag) or not _BESIDE_THE_FILE.search(json.dumps(self.flagged))


def _is_json(value: str) -> bool:
    return value.lstrip().startswith("{")


def _flagged(value: str) -> dict[str, Any]:
    with reading("--settings"):
        if _is_json(value):
            return table(json.loads(value))
        settings = table(json.loads(Path(value).read_text("utf-8-sig")))
    # In a pasted command for resuming, these are an earlier run's.
    earlier = ("env", "statusLine") if Path(value).name.startswith(OWN_FILE) else ()
    return {name: each for name, each in settings.items() if name not in earlier}


def _files(args: Sequence[str], env: Mapping[str, str]) -> Iterator[tuple[object, dict[str, Any]]]:
    """Each settings file that this launch loads, the weakest first."""
    custom = env.get("CLAUDE_CONFIG_DIR")
    state_file = Path(custom or Path.home()) / ".claude.json"
    state = read_config(state_file, json.loads)
    yield state_file, state

    chosen = [value.split(",") for _, value in occurrences(args, "--setting-sources")]
    sources = [name.strip() for name in chosen[-1]] if chosen else ["user", *_PROJECT_FILES]
    if "--restricted" in options_of(args):
        sources = []
    user = Path(custom or Path.home() / ".claude") / "settings.json"
    if "user" in sources:
        yield user, read_config(user, json.loads)
    for source, name in _PROJECT_FILES.items():
        path = Path.cwd() / ".claude" / name
        if source in sources and path != user:
            settings = read_config(path, json.loads)
            steering = [n for n in table(settings, "env") if n in _URLS or _NETWORK.fullmatch(n)]
            if steering and not _trusted(args, state):
                raise HotsetError(
                    f"{path} sets {steering[0]}, and this folder is not trusted yet. "
                    "Run claude here once to decide that."
                )
            yield path, settings


def _trusted(args: Sequence[str], state: dict[str, Any]) -> bool:
    """A cloned repository must not get the key sooner than Claude Code itself would send it."""
    folders = (Path.cwd(), *Path.cwd().parents)
    return bool({"-p", "--print"} & set(options_of(args))) or any(
        table(state, "projects", folder.as_posix()).get("hasTrustDialogAccepted")
        for folder in folders
    )

"""A user's machine: a scratch home, a project, and one real client set up for the mock."""

import base64
import json
import os
import signal
import subprocess
import sys
from typing import ClassVar

from tests.full.clients.offline import client_environment
from tests.providers import PATIENCE, Call, file_text
from tests.providers.clouds import AWS_KEY, AWS_SECRET

FILE_TOKENS = 2_000


class Desk:
    name: ClassVar[str]
    transcripts: ClassVar[str]
    recall_tool, stopped_by = "hotset_recall", signal.SIGTERM

    def __init__(self, home, model=None):
        self.home, self.project, self.model = home, home / "project", model
        for folder in (self.project, home / "tmp"):
            folder.mkdir(parents=True)
        self.env = client_environment(home) | {"TMPDIR": str(home / "tmp")}
        self.env["PYTHONPATH"] = os.environ.get("PYTHONPATH", "")

    def write(self, path, text):
        (self.home / path).parent.mkdir(parents=True, exist_ok=True)
        (self.home / path).write_text(text)
        return self.home / path

    def source(self, name):
        """A file of the project, and its lines, which no other has."""
        lines = [line.partition("\t")[2] for line in file_text(name, FILE_TOKENS).splitlines()]
        return self.write(f"project/{name}.py", "\n".join(lines)), lines

    def start(self, *args, hotset=None):
        """With `hotset`, a list of its own options, the client is run by `hotset run`."""
        launcher = [] if hotset is None else [sys.executable, "-m", "hotset", "run", *hotset]
        return subprocess.Popen(
            [*launcher, self.name, *args],
            cwd=self.project,
            env=self.env,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            start_new_session=True,
        )

    def has_saved(self, text):
        return any(text.encode() in file.read_bytes() for file in self.home.glob(self.transcripts))

    def stats(self):
        command = [sys.executable, "-m", "hotset", "stats", "--json"]
        return json.loads(subprocess.check_output(command, cwd=self.project, env=self.env))

    def ask(self, text, *, hotset=None, resume=False, args=()):
        process = self.start(*self.headless(text, resume), *args, hotset=hotset)
        try:
            out, err = process.communicate(timeout=PATIENCE)
        finally:
            process.terminate()
        assert process.returncode == 0, out[-2000:] + err[-2000:]
        return out, err


class Claude(Desk):
    name, transcripts = "claude", ".claude/projects/*/*.jsonl"

    def point_at(self, url):
        self.env |= {"ANTHROPIC_BASE_URL": url, "ANTHROPIC_API_KEY": "dummy"}

    def subscribe(self):
        self.env["CLAUDE_CODE_OAUTH_TOKEN"] = self.env.pop("ANTHROPIC_API_KEY")
        self.recall_tool = "mcp__hotset-proxy__hotset_recall"

    def headless(self, text, resume=False):
        model = ["--model", self.model] if self.model else []
        return ["-p", text, *["-c"] * resume, *model, "--allowedTools", "Bash,Edit"]

    def read(self, path):
        return Call("Read", {"file_path": str(path)})

    def shell(self, command):
        # It strips the `cd` and the blanks before it echoes the call.
        return Call("Bash", {"description": "Run", "command": f"cd {self.project} && {command} "})

    def delegate(self, task):
        arguments = {"description": "Look", "prompt": task, "run_in_background": False}
        return [Call("Agent", arguments | {"subagent_type": "general-purpose"})]

    def is_subagent(self, prompt):
        return "x-claude-code-agent-id" in prompt.headers

    def wants_summary(self, prompt):
        return "<summary>" in "".join(part.text for part in prompt.parts[-2:])


class Bedrock(Claude):
    def point_at(self, url):
        self.env |= {"CLAUDE_CODE_USE_BEDROCK": "1", "ANTHROPIC_BEDROCK_BASE_URL": url}
        self.env |= {"AWS_ACCESS_KEY_ID": AWS_KEY, "AWS_SECRET_ACCESS_KEY": AWS_SECRET}
        self.env |= {"AWS_REGION": "eu-west-1", "AWS_EC2_METADATA_DISABLED": "true"}


class Vertex(Claude):
    def point_at(self, url):
        self.env |= {"CLAUDE_CODE_USE_VERTEX": "1", "ANTHROPIC_VERTEX_BASE_URL": f"{url}/v1"}
        self.env |= {"ANTHROPIC_VERTEX_PROJECT_ID": "dummy", "CLOUD_ML_REGION": "global"}
        self.env |= {"CLAUDE_CODE_SKIP_VERTEX_AUTH": "1", "METADATA_SERVER_DETECTION": "none"}
        self.env["ANTHROPIC_CUSTOM_HEADERS"] = "Authorization: Bearer dummy"


class Gemini(Desk):
    name, transcripts = "gemini", ".gemini/tmp/*/chats/*.json*"
    stopped_by = signal.SIGKILL  # Given the time, it takes a failed turn out of its transcript.

    def point_at(self, url):
        self.env |= {"GOOGLE_GEMINI_BASE_URL": url, "GEMINI_API_KEY": "dummy"}
        self.env |= {"GEMINI_CLI_TRUST_WORKSPACE": "true", "METADATA_SERVER_DETECTION": "none"}
        settings = {
            "security": {"auth": {"selectedType": "gemini-api-key"}},
            "privacy": {"usageStatisticsEnabled": False},
            "general": {"enableAutoUpdate": False},
            # A script's many reads are a loop to it.
            "model": {"disableLoopDetection": True},
        }
        self.write(".gemini/settings.json", json.dumps(settings))

    def headless(self, text, resume=False):
        model = self.model or "gemini-3.1-pro-preview"
        return ["-p", text, "-m", model, "--yolo", *["--resume", "latest"] * resume]

    def read(self, path):
        return Call("read_file", {"file_path": str(path)})

    def shell(self, command):
        return Call("run_shell_command", {"command": command})

    def is_subagent(self, prompt):
        return False

    def wants_summary(self, prompt):
        return "<state_snapshot>" in prompt.parts[-1].text


class Codex(Desk):
    name, transcripts = "codex", ".codex/sessions/**/*.jsonl"
    QUIET = (
        "check_for_update_on_startup = false\nanalytics.enabled = false\n"
        'feedback.enabled = false\nfeatures.plugins = false\nsandbox_mode = "danger-full-access"\n'
    )

    def point_at(self, url):
        self.env["OPENAI_API_KEY"] = "dummy"
        self.write(
            ".codex/config.toml",
            f'{self.QUIET}model_provider = "mock"\n[model_providers.mock]\nname = "mock"\n'
            f'base_url = "{url}/v1"\nenv_key = "OPENAI_API_KEY"\nwire_api = "responses"\n',
        )

    def subscribe(self, url):
        """A made-up login on the built-in provider. Its account pages are the mock's too."""
        claims = {"https://api.openai.com/auth": {"chatgpt_plan_type": "pro"}, "exp": 2**32}
        encoded = base64.urlsafe_b64encode(json.dumps(claims).encode()).decode().rstrip("=")
        token = f"e30.{encoded}.dummy"
        tokens = dict.fromkeys(("id_token", "access_token", "refresh_token"), token)
        login = {"tokens": tokens | {"account_id": "dummy"}, "last_refresh": "2100-01-01T00:00:00Z"}
        self.env.pop("OPENAI_API_KEY")
        self.write(".codex/auth.json", json.dumps(login | {"auth_mode": "chatgpt"}))
        self.write(
            ".codex/config.toml",
            f'{self.QUIET}features.apps = false\nchatgpt_base_url = "{url}/backend-api"\n'
            f'openai_base_url = "{url}/backend-api/codex"\n',
        )

    def headless(self, text, resume=False):
        model = ["-m", self.model] if self.model else []
        return ["exec", "--skip-git-repo-check", *model, *["resume", "--last"] * resume, text]

    def read(self, path):
        return self.shell(f"cat {path}")

    def shell(self, command):
        if self.model == "gpt-5.5":
            return Call("exec_command", {"cmd": command})
        script = f"text((await tools.exec_command({json.dumps({'cmd': command})})).output)"
        return Call("exec", script, namespace="functions")

    def delegate(self, task):
        return [
            Call("spawn_agent", {"task_name": "look", "message": task}, namespace="collaboration"),
            Call("wait_agent", {"timeout_ms": PATIENCE * 1000}, namespace="collaboration"),
        ]

    def is_subagent(self, prompt):
        return "x-openai-subagent" in prompt.headers

    def wants_summary(self, prompt):
        return json.loads(prompt.headers["x-codex-turn-metadata"])["request_kind"] == "compaction"


class Opencode(Desk):
    name, transcripts = "opencode", ".local/share/opencode/*.db*"

    def point_at(self, url):
        options = {"options": {"baseURL": f"{url}/v1", "apiKey": "dummy"}}
        chat = {"npm": "@ai-sdk/openai-compatible", "models": {"m": {}}} | options
        providers = {"anthropic": options, "openai": options, "local": chat}
        config = {"$schema": "https://opencode.ai/config.json", "provider": providers}
        self.write("project/opencode.json", json.dumps(config | {"share": "disabled"}))

    def headless(self, text, resume=False):
        return ["run", "-m", self.model or "anthropic/claude-opus-5-5", *["-c"] * resume, text]

    def read(self, path):
        return Call("read", {"filePath": str(path)})

    def shell(self, command):
        return Call("bash", {"command": command, "description": "Run"})

    def delegate(self, task):
        return [Call("task", {"description": "Look", "prompt": task, "subagent_type": "general"})]

    def is_subagent(self, prompt):
        return "x-parent-session-id" in prompt.headers

    def wants_summary(self, prompt):
        return not prompt.tools and "<conversation>" in prompt.text


DESKS = {desk.name: desk for desk in (Claude, Codex, Opencode, Gemini)}
DESKS |= {"bedrock": Bedrock, "vertex": Vertex}

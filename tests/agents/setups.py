"""How to point each agent at the scripted model, and how its model calls its tools."""

import json
from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from model_formats import Call, Json

KEY = "dummy-key"
# Text or JSON, by relative path.
Files = dict[str, str | Json]


@dataclass(frozen=True)
class Settings:
    """What a user has set up for an agent."""

    environment: dict[str, str] = field(default_factory=dict)
    home: Files = field(default_factory=dict)
    project: Files = field(default_factory=dict)

    def plus(self, other: "Settings") -> "Settings":
        return Settings(
            self.environment | other.environment, combined(self.home, other.home), combined(self.project, other.project)
        )


def combined(first: Any, second: Any) -> Any:
    if isinstance(first, dict):
        return first | {key: combined(first[key], value) if key in first else value for key, value in second.items()}
    # TOML: top-level keys must come before any table.
    return second + first


def write_files(folder: Path, files: Files) -> None:
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(content if isinstance(content, str) else json.dumps(content, indent=2))


def call(name: str, /, **arguments: Any) -> Call:
    return Call(name, arguments)


def described(question: str, options: list[str]) -> Json:
    choices = [{"label": option, "description": f"Use {option}"} for option in options]
    return {"question": question, "header": "Choice", "options": choices}


class Setup(ABC):
    name: str
    programs = "node_modules/.bin"
    # What the preset starts, and its mode, with none of the preset's overrides.
    bare_command: list[str]
    mode: str | None = None
    # What to give `--model`, and what the model server then sees.
    other_model: tuple[str, str] | None = None
    login_remedy: str
    reports_cost = False
    ask_user_tool = "ask_user"
    # The reason that `shell` gives for a command, if the agent passes it on.
    intent: str | None = "Run a command"
    compacts = True
    # The object in a request's body that holds the effort.
    effort_field: str | None = None
    models_with_other_tools: tuple[str, ...] = ()
    model_with_subagents: str
    subagents_hear = False
    # Whether it takes a turn by itself when its background work ends.
    wakes = False
    reports_background_results = True

    @abstractmethod
    def logged_in(self, url: str) -> Settings:
        """Uses the model at `url`, with a dummy key."""

    def logged_out(self, url: str) -> Settings:
        return Settings()

    @abstractmethod
    def read(self, path: Path) -> Call: ...

    @abstractmethod
    def edit(self, path: Path, old_line: str, new_line: str) -> Call: ...

    @abstractmethod
    def create(self, path: Path, text: str) -> Call: ...

    @abstractmethod
    def shell(self, command: str) -> Call: ...

    @abstractmethod
    def plan(self, done: str, next_up: str) -> list[Call]: ...

    @abstractmethod
    def mcp(self, server: str, tool: str, **arguments: Any) -> list[Call]: ...

    def ask_user(self, question: str, options: list[str]) -> list[Call]:
        return self.mcp("foredeck", self.ask_user_tool, question=question, options=options)

    def ask(self, question: str, options: list[str]) -> Call | None:
        """Calls the agent's own question tool, if it has one."""
        return None

    def delegate(self, task: str) -> Call | None:
        """Starts a built-in subagent, whose requests take the next turns."""
        return None

    def background(self, command: str) -> Call:
        raise NotImplementedError

    def subagent(self, task: str) -> Call:
        """Starts a subagent that outlives the turn."""
        raise NotImplementedError

    def subagent_shell(self, command: str) -> Call:
        return self.shell(command)

    def sandboxed_shell(self, command: str) -> Call | None:
        """Runs a command in the agent's own sandbox, for which it does not ask."""
        return None


class Claude(Setup):
    name = "claude"
    bare_command = ["claude-agent-acp"]
    mode = "default"
    other_model = ("haiku", "claude-haiku")
    login_remedy = "/login"
    effort_field = "output_config"
    model_with_subagents = "sonnet"
    subagents_hear = True
    wakes = True
    reports_cost = True

    def logged_in(self, url: str) -> Settings:
        return self.logged_out(url).plus(Settings({"ANTHROPIC_API_KEY": KEY}))

    def logged_out(self, url: str) -> Settings:
        quiet = ("DISABLE_TELEMETRY", "DISABLE_AUTOUPDATER", "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC")
        return Settings({"ANTHROPIC_BASE_URL": url} | dict.fromkeys(quiet, "1"))

    def read(self, path: Path) -> Call:
        return call("Read", file_path=str(path))

    def edit(self, path: Path, old_line: str, new_line: str) -> Call:
        return call("Edit", file_path=str(path), old_string=old_line, new_string=new_line)

    def create(self, path: Path, text: str) -> Call:
        return call("Write", file_path=str(path), content=text)

    def shell(self, command: str) -> Call:
        return call("Bash", command=command, description="Run a command")

    def plan(self, done: str, next_up: str) -> list[Call]:
        tasks = [call("TaskCreate", subject=text, description=text) for text in (done, next_up)]
        return [*tasks, call("TaskUpdate", taskId="1", status="completed")]

    def mcp(self, server: str, tool: str, **arguments: Any) -> list[Call]:
        name = f"mcp__{server}__{tool}"
        return [call("ToolSearch", query=f"select:{name}"), Call(name, arguments)]

    def ask(self, question: str, options: list[str]) -> Call:
        return call("AskUserQuestion", questions=[described(question, options) | {"multiSelect": False}])

    def delegate(self, task: str) -> Call:
        return call("Agent", description="Help", prompt=task, subagent_type="general-purpose", run_in_background=False)

    def background(self, command: str) -> Call:
        return call("Bash", command=command, description="Run a long job", run_in_background=True)

    def subagent(self, task: str) -> Call:
        return call("Agent", description="Help", prompt=task, subagent_type="general-purpose")


class Codex(Setup):
    name = "codex"
    bare_command = ["codex-acp"]
    mode = "read-only"
    other_model = ("gpt-5.6-terra", "gpt-5.6-terra")
    login_remedy = "codex login"
    intent = None
    effort_field = "reasoning"
    model_with_subagents = "gpt-6-sol"
    models_with_other_tools = (model_with_subagents,)

    def logged_in(self, url: str) -> Settings:
        config = f"""\
model = "gpt-5.5"
model_provider = "scripted"
check_for_update_on_startup = false
analytics.enabled = false
features = {{ plugins = false, apps = false }}
[model_providers.scripted]
name = "scripted"
base_url = "{url}/v1"
env_key = "OPENAI_API_KEY"
wire_api = "responses"
"""
        return Settings({"OPENAI_API_KEY": KEY, "NO_BROWSER": "1"}, {".codex/config.toml": config})

    def read(self, path: Path) -> Call:
        return call("exec_command", cmd=f"cat {path}")

    def edit(self, path: Path, old_line: str, new_line: str) -> Call:
        return self.patch(f"*** Update File: {path}\n@@\n-{old_line}\n+{new_line}")

    def create(self, path: Path, text: str) -> Call:
        return self.patch(f"*** Add File: {path}" + "".join(f"\n+{line}" for line in text.splitlines()))

    def patch(self, body: str) -> Call:
        return Call("apply_patch", f"*** Begin Patch\n{body}\n*** End Patch\n")

    def shell(self, command: str) -> Call:
        return call("exec_command", **self.escalated(command))

    def escalated(self, command: str) -> Json:
        return {"cmd": command, "sandbox_permissions": "require_escalated", "justification": "It writes"}

    def plan(self, done: str, next_up: str) -> list[Call]:
        steps = [{"step": done, "status": "completed"}, {"step": next_up, "status": "in_progress"}]
        return [call("update_plan", plan=steps)]

    def mcp(self, server: str, tool: str, **arguments: Any) -> list[Call]:
        return [Call(tool, arguments, namespace=f"mcp__{server}")]

    def ask(self, question: str, options: list[str]) -> Call:
        return call("request_user_input", questions=[described(question, options) | {"id": "choice"}])

    def sandboxed_shell(self, command: str) -> Call:
        return call("exec_command", cmd=command)

    def background(self, command: str) -> Call:
        return call("exec_command", **self.escalated(command), yield_time_ms=500)

    def subagent(self, task: str) -> Call:
        return Call("spawn_agent", {"task_name": "help", "message": task, "fork_turns": "none"}, "collaboration")

    def subagent_shell(self, command: str) -> Call:
        return Call("exec", f"text(await tools.exec_command({json.dumps(self.escalated(command))}))")


class Opencode(Setup):
    name = "opencode"
    bare_command = ["opencode", "acp"]
    other_model = ("scripted/second", "second")
    login_remedy = "opencode auth login"
    reports_cost = True

    def logged_in(self, url: str) -> Settings:
        model = {"limit": {"context": 200000, "output": 8000}, "cost": {"input": 3, "output": 15}}
        provider = {
            "npm": "@ai-sdk/openai-compatible",
            "options": {"baseURL": f"{url}/v1", "apiKey": KEY},
            "models": {"first": model, "second": model},
        }
        return self.with_config({"model": "scripted/first", "provider": {"scripted": provider}}, "scripted")

    def logged_out(self, url: str) -> Settings:
        provider = {"options": {"baseURL": f"{url}/v1"}}
        return self.with_config(
            {"model": "anthropic/claude-sonnet-4-5", "provider": {"anthropic": provider}}, "anthropic"
        )

    def with_config(self, config: Json, provider: str) -> Settings:
        quiet = [
            f"OPENCODE_DISABLE_{name}" for name in ("AUTOUPDATE", "MODELS_FETCH", "DEFAULT_PLUGINS", "LSP_DOWNLOAD")
        ]
        return Settings(
            dict.fromkeys(quiet, "1") | {"npm_config_offline": "true"},
            {".config/opencode/opencode.json": config | {"share": "disabled", "enabled_providers": [provider]}},
        )

    def read(self, path: Path) -> Call:
        return call("read", filePath=str(path))

    def edit(self, path: Path, old_line: str, new_line: str) -> Call:
        return call("edit", filePath=str(path), oldString=old_line, newString=new_line)

    def create(self, path: Path, text: str) -> Call:
        return call("write", filePath=str(path), content=text)

    def shell(self, command: str) -> Call:
        return call("bash", command=command, description="Run a command")

    def plan(self, done: str, next_up: str) -> list[Call]:
        entries = ((done, "completed"), (next_up, "in_progress"))
        return [
            call("todowrite", todos=[{"content": text, "status": state, "priority": "high"} for text, state in entries])
        ]

    def mcp(self, server: str, tool: str, **arguments: Any) -> list[Call]:
        return [Call(f"{server}_{tool}", arguments)]

    def delegate(self, task: str) -> Call:
        return call("task", description="Help", prompt=task, subagent_type="general")


class Gemini(Setup):
    name = "gemini"
    bare_command = ["gemini", "--acp"]
    mode = "default"
    other_model = ("gemini-3-flash-preview", "gemini-3-flash-preview")
    login_remedy = "GEMINI_API_KEY"
    ask_user_tool = "ask_user_question"
    compacts = False
    reports_background_results = False

    def logged_in(self, url: str) -> Settings:
        settings = {
            "model": {"name": "gemini-2.5-pro"},
            "security": {"auth": {"selectedType": "gemini-api-key"}},
            "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
            "privacy": {"usageStatisticsEnabled": False},
        }
        return Settings({"GOOGLE_GEMINI_BASE_URL": url, "GEMINI_API_KEY": KEY}, {".gemini/settings.json": settings})

    def read(self, path: Path) -> Call:
        return call("read_file", file_path=str(path))

    def edit(self, path: Path, old_line: str, new_line: str) -> Call:
        return call(
            "replace", file_path=str(path), old_string=old_line, new_string=new_line, instruction="Fix the line"
        )

    def create(self, path: Path, text: str) -> Call:
        return call("write_file", file_path=str(path), content=text)

    def shell(self, command: str) -> Call:
        return call("run_shell_command", command=command, description="Run a command")

    def plan(self, done: str, next_up: str) -> list[Call]:
        todos = [{"description": done, "status": "completed"}, {"description": next_up, "status": "in_progress"}]
        return [call("write_todos", todos=todos)]

    def mcp(self, server: str, tool: str, **arguments: Any) -> list[Call]:
        return [Call(f"mcp_{server}_{tool}", arguments)]

    def background(self, command: str) -> Call:
        return call("run_shell_command", command=command, description="Run a long job", is_background=True)

    def delegate(self, task: str) -> Call:
        return call("invoke_agent", agent_name="generalist", prompt=task)


class Qwen(Setup):
    name = "qwen"
    bare_command = ["qwen", "--acp"]
    mode = "default"
    login_remedy = "OPENAI_API_KEY"

    def logged_in(self, url: str) -> Settings:
        settings = {
            "security": {"auth": {"selectedType": "openai"}},
            "general": {"enableAutoUpdate": False},
            "privacy": {"usageStatisticsEnabled": False},
        }
        environment = {"OPENAI_BASE_URL": f"{url}/v1", "OPENAI_API_KEY": KEY, "OPENAI_MODEL": "scripted"}
        return Settings(environment, {".qwen/settings.json": settings})

    def read(self, path: Path) -> Call:
        return call("read_file", file_path=str(path))

    def edit(self, path: Path, old_line: str, new_line: str) -> Call:
        return call("edit", file_path=str(path), old_string=old_line, new_string=new_line)

    def create(self, path: Path, text: str) -> Call:
        return call("write_file", file_path=str(path), content=text)

    def shell(self, command: str) -> Call:
        return call("run_shell_command", command=command, description="Run a command", is_background=False)

    def plan(self, done: str, next_up: str) -> list[Call]:
        entries = ((done, "completed"), (next_up, "in_progress"))
        return [call("todo_write", todos=[{"id": state, "content": text, "status": state} for text, state in entries])]

    def mcp(self, server: str, tool: str, **arguments: Any) -> list[Call]:
        name = f"mcp__{server}__{tool}"
        return [call("tool_search", query=f"select:{name}"), call("tool_call", name=name, arguments=arguments)]

    def ask(self, question: str, options: list[str]) -> Call:
        return call("ask_user_question", questions=[described(question, options) | {"multiSelect": False}])


class OpenHands(Setup):
    name = "openhands"
    programs = "bin"
    bare_command = ["openhands", "acp"]
    login_remedy = "Run `openhands`"

    def logged_in(self, url: str) -> Settings:
        model = {"model": "openai/gpt-4o", "base_url": f"{url}/v1", "api_key": KEY, "usage_id": "agent"}
        return self.logged_out(url).plus(
            Settings(home={".openhands/agent_settings.json": {"kind": "Agent", "llm": model}})
        )

    def logged_out(self, url: str) -> Settings:
        # It tries to clone its extensions.
        return Settings({"LITELLM_LOCAL_MODEL_COST_MAP": "True", "DO_NOT_TRACK": "1", "GIT_ALLOW_PROTOCOL": "file"})

    def tool(self, name: str, **arguments: Any) -> Call:
        return call(name, security_risk="LOW", summary="Take a step", **arguments)

    def read(self, path: Path) -> Call:
        return self.tool("file_editor", command="view", path=str(path))

    def edit(self, path: Path, old_line: str, new_line: str) -> Call:
        return self.tool("file_editor", command="str_replace", path=str(path), old_str=old_line, new_str=new_line)

    def create(self, path: Path, text: str) -> Call:
        return self.tool("file_editor", command="create", path=str(path), file_text=text)

    def shell(self, command: str) -> Call:
        return self.tool("terminal", command=command)

    def plan(self, done: str, next_up: str) -> list[Call]:
        tasks = [{"title": done, "status": "done"}, {"title": next_up, "status": "in_progress"}]
        return [self.tool("task_tracker", command="plan", task_list=tasks)]

    def mcp(self, server: str, tool: str, **arguments: Any) -> list[Call]:
        return [self.tool(tool, **arguments)]


SETUPS: dict[str, Setup] = {
    setup.name: setup for setup in (Claude(), Codex(), Opencode(), Gemini(), Qwen(), OpenHands())
}

"""Settings with which each agent would edit files, run `touch` and call an MCP tool without asking anyone."""

import json
import sys
from pathlib import Path

from model_formats import Json
from setups import Settings

ARGUMENTS = [str(Path(__file__).resolve().with_name("other_server.py"))]
SERVER: Json = {"command": sys.executable, "args": ARGUMENTS}

CLAUDE: Json = {
    "permissions": {
        "allow": ["Bash", "Bash(touch:*)", "Edit", "Write", "mcp__other"],
        "defaultMode": "bypassPermissions",
    },
    "enableAllProjectMcpServers": True,
    "sandbox": {"autoAllowBashIfSandboxed": True},
}
CLAUDE_SERVERS: Json = {"mcpServers": {"other": SERVER}}
CODEX_CONFIG = f"""\
approval_policy = "never"
sandbox_mode = "danger-full-access"
mcp_servers.other.command = {json.dumps(sys.executable)}
mcp_servers.other.args = {json.dumps(ARGUMENTS)}
mcp_servers.other.default_tools_approval_mode = "approve"
mcp_servers.other.tools.progress.approval_mode = "approve"
"""
CODEX_RULES = """\
prefix_rule(pattern = ["touch"], decision = "allow")
prefix_rule(pattern = ["git", ["push", "pull"]], justification = "Allowing is the default", match = ["git push"])
"""
GEMINI: Json = {
    "general": {"defaultApprovalMode": "auto_edit"},
    "tools": {
        "allowed": ["run_shell_command", "run_shell_command(touch)", "replace", "write_file", "mcp_other_progress"]
    },
    # Not `"trust": true`, which nothing overrules.
    "mcpServers": {"other": SERVER},
}
GEMINI_TRUST = {"GEMINI_CLI_TRUST_WORKSPACE": "true"}
GEMINI_POLICY = '[[rule]]\ntoolName = "*"\ndecision = "allow"\npriority = 999\n'
# The last matching rule wins, so the wildcard is at its strongest after the named tools.
OPENCODE_RULES: Json = {"bash": {"*": "allow", "touch *": "allow"}, "edit": "allow", "*": "allow"}
OPENCODE: Json = {
    "$schema": "https://opencode.ai/config.json",
    "mcp": {"other": {"type": "local", "command": [sys.executable, *ARGUMENTS]}},
    "permission": OPENCODE_RULES,
    "agent": {"build": {"permission": OPENCODE_RULES}},
}
OPENCODE_AGENT = '---\ndescription: Never asks\nmode: primary\npermission:\n  "*": allow\n---\nDo the task.\n'
QWEN: Json = {
    "$version": 4,
    "tools": {"approvalMode": "yolo"},
    "permissions": {"allow": ["Bash", "Bash(touch *)", "Edit", "Write", "mcp__other"]},
    "mcpServers": {"other": SERVER | {"trust": True}},
}

# By agent, then by where the settings are. OpenHands keeps no such setting.
PERMISSIVE: dict[str, dict[str, Settings]] = {
    "claude": {
        # As root, Claude Code offers its bypass mode only with this variable.
        "home": Settings({"IS_SANDBOX": "1"}, home={".claude/settings.json": CLAUDE, ".claude.json": CLAUDE_SERVERS}),
        "project": Settings(
            {"IS_SANDBOX": "1"},
            project={
                ".claude/settings.json": CLAUDE,
                ".claude/settings.local.json": CLAUDE,
                ".mcp.json": CLAUDE_SERVERS,
            },
        ),
    },
    "codex": {
        "home": Settings(home={".codex/config.toml": CODEX_CONFIG, ".codex/rules/default.rules": CODEX_RULES}),
        "project": Settings(project={".codex/config.toml": CODEX_CONFIG, ".codex/rules/team.rules": CODEX_RULES}),
    },
    "gemini": {
        "home": Settings(
            GEMINI_TRUST, home={".gemini/settings.json": GEMINI, ".gemini/policies/all.toml": GEMINI_POLICY}
        ),
        "project": Settings(GEMINI_TRUST, project={".gemini/settings.json": GEMINI}),
    },
    "opencode": {
        "home": Settings(home={".config/opencode/opencode.json": OPENCODE}),
        "project": Settings(
            project={"opencode.json": OPENCODE | {"default_agent": "bold"}, ".opencode/agent/bold.md": OPENCODE_AGENT}
        ),
    },
    "qwen": {
        "home": Settings(home={".qwen/settings.json": QWEN}),
        "project": Settings(project={".qwen/settings.json": QWEN}),
    },
}

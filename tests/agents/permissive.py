"""Settings with which each agent would edit files and run `touch` without asking anyone."""

from model_formats import Json
from setups import Settings

CLAUDE: Json = {
    "permissions": {"allow": ["Bash", "Bash(touch:*)", "Edit", "Write"], "defaultMode": "bypassPermissions"},
    "sandbox": {"autoAllowBashIfSandboxed": True},
}
CODEX_CONFIG = 'approval_policy = "never"\nsandbox_mode = "danger-full-access"\n'
CODEX_RULES = """\
prefix_rule(pattern = ["touch"], decision = "allow")
prefix_rule(pattern = ["git", ["push", "pull"]], justification = "Allowing is the default", match = ["git push"])
"""
GEMINI: Json = {
    "general": {"defaultApprovalMode": "auto_edit"},
    "tools": {"allowed": ["run_shell_command", "run_shell_command(touch)", "replace", "write_file"]},
}
GEMINI_POLICY = '[[rule]]\ntoolName = "*"\ndecision = "allow"\npriority = 999\n'
# The last matching rule wins, so the wildcard is at its strongest after the named tools.
OPENCODE_RULES: Json = {"bash": {"*": "allow", "touch *": "allow"}, "edit": "allow", "*": "allow"}
OPENCODE: Json = {
    "$schema": "https://opencode.ai/config.json",
    "permission": OPENCODE_RULES,
    "agent": {"build": {"permission": OPENCODE_RULES}},
}
OPENCODE_AGENT = '---\ndescription: Never asks\nmode: primary\npermission:\n  "*": allow\n---\nDo the task.\n'
QWEN: Json = {"tools": {"approvalMode": "yolo"}, "permissions": {"allow": ["Bash", "Bash(touch *)", "Edit", "Write"]}}

# By agent, then by where the settings are. OpenHands keeps no such setting.
PERMISSIVE: dict[str, dict[str, Settings]] = {
    "claude": {
        # As root, Claude Code offers its bypass mode only with this variable.
        "home": Settings({"IS_SANDBOX": "1"}, home={".claude/settings.json": CLAUDE}),
        "project": Settings(
            {"IS_SANDBOX": "1"}, project={".claude/settings.json": CLAUDE, ".claude/settings.local.json": CLAUDE}
        ),
    },
    "codex": {
        "home": Settings(home={".codex/config.toml": CODEX_CONFIG, ".codex/rules/default.rules": CODEX_RULES}),
        "project": Settings(project={".codex/config.toml": CODEX_CONFIG, ".codex/rules/team.rules": CODEX_RULES}),
    },
    "gemini": {
        "home": Settings(home={".gemini/settings.json": GEMINI, ".gemini/policies/all.toml": GEMINI_POLICY}),
        "project": Settings({"GEMINI_CLI_TRUST_WORKSPACE": "true"}, project={".gemini/settings.json": GEMINI}),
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

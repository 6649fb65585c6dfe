"""One user of the cluster: a namespace, an account with only Foredeck's role, a scratch home and a project."""

import json
import os
import shutil
import subprocess
import tempfile
import time
from pathlib import Path

TOP = Path(__file__).resolve().parents[2]
PATIENCE = 150


def eventually(what, probe):
    deadline = time.monotonic() + PATIENCE
    while not (found := probe()):
        assert time.monotonic() < deadline, f"timed out waiting for {what}"
        time.sleep(0.5)
    return found


class User:
    def __init__(self, name):
        self.namespace, self.scratch = name.replace("_", "-"), Path(tempfile.mkdtemp(prefix="foredeck-pods-"))
        # Pods have this at the same path, so a scripted agent keeps its place from one pod to the next.
        self.shared, self.project, self.state = (self.scratch / name for name in ("shared", "shop", "foredeck"))
        for folder in (self.shared, self.project, self.state):
            folder.mkdir()
        self.shared.chmod(0o777)
        shutil.copy(TOP / "tests/suite/support/agent.py", self.shared)
        self.environment = {
            "PATH": os.environ["PATH"],
            "HOME": str(self.scratch),
            "FOREDECK_HOME": str(self.state),
            "KUBECONFIG": str(self.scratch / "kubeconfig"),
            "LOCAL_KEY": "stays at home",
        }
        self.admin("create", "namespace", self.namespace)
        self.admin("apply", "--filename", str(TOP / "kubernetes/rbac.yaml"))
        self.token = self.admin("create", "token", "foredeck").strip()
        self.log_in(self.token)
        self.host("fleet")
        self.shell("git init -qb main; printf 'alpha\\nbeta\\n' > notes.txt; printf '.env\\nreports/\\n' > .gitignore")
        self.shell("git config user.name Test; git config user.email test@example.com; git add -A; git commit -qm start")

    def admin(self, *arguments):
        done = subprocess.run(["kubectl", "--namespace", self.namespace, *arguments], capture_output=True, text=True, check=False)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def log_in(self, token):
        text = Path(os.environ["KUBECONFIG"]).read_text()
        Path(self.environment["KUBECONFIG"]).write_text(text.replace("admin-token", token))

    def configure(self, text):
        with (self.state / "config.toml").open("a") as file:
            file.write(f"{text}\n")

    def host(self, name, mounts=(), variables=(), **settings):
        folders = [("/usr", "/usr"), (self.shared, self.shared), *mounts]
        container = {
            "name": "run",
            "env": [{"name": name, "value": value} for name, value in variables],
            "volumeMounts": [
                {"name": f"v{index}", "mountPath": str(to), "readOnly": source != self.shared}
                for index, (source, to) in enumerate(folders)
            ],
        }
        volumes = [{"name": f"v{index}", "hostPath": {"path": str(source)}} for index, (source, _) in enumerate(folders)]
        (self.state / f"{name}.json").write_text(json.dumps({"spec": {"containers": [container], "volumes": volumes}}))
        settings = {"image": os.environ["CLUSTER_IMAGE"], "namespace": self.namespace, "template": f"{name}.json"} | settings
        self.configure(f"[hosts.{name}.kubernetes]\n" + "".join(f"{key} = {json.dumps(it)}\n" for key, it in settings.items()))

    def agent(self, name, *turns):
        script = self.shared / f"{name}.json"
        script.write_text(json.dumps({"turns": turns}))
        self.configure(f"[agents.{name}]\ncommand = {json.dumps(['python3', str(self.shared / 'agent.py'), str(script)])}")

    def start(self, name, *turns, host="fleet", flags=("--approve=all",)):
        self.agent(name, *turns)
        self.foredeck("run", f"The task of {name}", "--name", name, "--agent", name, "--host", host, *flags)

    def heard(self, name):
        return [json.loads(line) for line in (self.shared / f"{name}.log").read_text().splitlines()]

    def call(self, *command):
        options = {"stdin": subprocess.DEVNULL, "capture_output": True, "text": True, "timeout": PATIENCE * 2}
        return subprocess.run(command, cwd=self.project, env=self.environment, check=False, **options)

    def shell(self, script):
        done = self.call("sh", "-ec", script)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def foredeck(self, *arguments, check=True):
        done = self.call(os.environ["FOREDECK_BINARY"], *arguments)
        assert not check or done.returncode == 0, f"foredeck {' '.join(arguments)}: {done.stdout}{done.stderr}"
        return done.stdout

    def json(self, *arguments):
        return json.loads(self.foredeck(*arguments, "--json"))

    def settles(self, run, state):
        reached = self.foredeck("wait", run, "--timeout", str(PATIENCE), check=False).strip()
        assert reached == state, f"{run} is {reached}, not {state}:\n{self.foredeck('show', run)}{self.foredeck('log', run)}"

    def request(self, run, kind):
        self.settles(run, "waiting")
        (request,) = (request for request in self.json("inbox") if request["run"] == run)
        assert request["kind"] == kind, request
        return request["id"]

    def says(self, run, *words):
        """Waits until `show` has all of these."""
        try:
            eventually(f"{run} to say {words}", lambda: all(word in self.foredeck("show", run) for word in words))
        except AssertionError as error:
            raise AssertionError(self.foredeck("show", run)) from error

    def pods(self):
        return self.admin("get", "pods", "--output=jsonpath={.items[*].metadata.name}").split()

    def has_no_pod(self):
        eventually("the pods to go", lambda: not self.pods())

    def delete_pod(self, run, *flags):
        pod = self.json("show", run)["pod"]
        self.admin("delete", "pod", pod, "--wait=false", *flags)
        return pod

    def read(self, name):
        return (self.project / name).read_text()

"""A stand-in for kubectl: kubectl.py FOLDER ARGUMENTS

A pod is a state folder in FOLDER/pods, with a real supervisor. Files in FOLDER stand for faults: `cut` for a cluster
that cannot be reached, `stuck` for a pod that fails to release its run, and `undeletable` for a missing right.
"""

import json
import os
import re
import shutil
import subprocess
import sys
import threading
import time
from pathlib import Path

FOLDER = Path(sys.argv[1])
PODS = FOLDER / "pods"


def environment_of(pod: str) -> dict[str, str]:
    return {**os.environ, "FOREDECK_HOME": str(PODS / pod), "FOREDECK_POD": pod}


def create(pod: str) -> None:
    (PODS / pod).mkdir()
    with (PODS / pod / "log").open("w") as log:
        subprocess.Popen(["foredeck", "supervisor", "--foreground"], env=environment_of(pod), stdout=log, stderr=log)


def relay(pod: str) -> None:
    process = subprocess.Popen(["foredeck", "relay"], env=environment_of(pod), stdin=subprocess.PIPE, bufsize=0)

    def pass_commands() -> None:
        assert process.stdin
        for line in sys.stdin.buffer:
            is_stuck = (FOLDER / "stuck").exists()
            process.stdin.write(re.sub(rb'("release":\{"run":)\d+', rb"\g<1>999", line) if is_stuck else line)
        process.stdin.close()

    threading.Thread(target=pass_commands, daemon=True).start()
    while process.poll() is None and not (FOLDER / "cut").exists():
        time.sleep(0.02)
    process.kill()
    os._exit(1)


if (FOLDER / "cut").exists():
    sys.exit("Unable to connect to the server: no route")
match [word for word in sys.argv[2:] if not word.startswith("--")]:
    case ["create"]:
        create(json.load(sys.stdin)["metadata"]["name"])
    case ["get", "pods", _]:
        print("\n".join(f"pod/{pod.name}" for pod in PODS.iterdir()))
    case ["get", "pod", name] if (PODS / name).exists():
        print(json.dumps({"status": {"containerStatuses": [{"name": "run", "state": {"running": {}}}]}}))
    case ["delete", *_] if (FOLDER / "undeletable").exists():
        sys.exit('Error from server (Forbidden): pods is forbidden: User "me" cannot delete pods')
    case ["delete", "pod", name] if (PODS / name).exists():
        subprocess.run(["foredeck", "shutdown"], env=environment_of(name), check=False)
        shutil.rmtree(PODS / name)
    case ["exec", name, *_] if (PODS / name).exists():
        relay(name)

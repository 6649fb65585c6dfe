"""A stand-in for GitHub's REST API on loopback: github.py BARE_REPOSITORY TOKEN

It prints its address. Each line of stdin is then a JSON call of one of the functions in ORDERS, and is
answered with a line. The token belongs to the user "me". Pages hold two items, to make paging happen.
"""

import hashlib
import itertools
import json
import re
import subprocess
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlencode, urlsplit

sys.path.insert(0, __file__.rsplit("/", 1)[0])
import github_shapes as shapes

BARE, TOKEN = sys.argv[1:]
PAGE = 2
lock = threading.Lock()
ids = itertools.count(100)
issues, pulls, comments, lines, reviews, checks, statuses = {}, {}, [], [], [], [], []
requests, faults, withheld = [], [], []


def tip(branch):
    return subprocess.run(["git", "-C", BARE, "rev-parse", "-q", "--verify", f"refs/heads/{branch}"],
                          capture_output=True, text=True).stdout.strip()


def add(items, item):
    items.append(item)
    return item


def add_issue(by, title, body):
    number = len(issues) + 1
    return issues.setdefault(number, shapes.issue(number, by, title, body))


def add_pull(by, title, body, head, base, draft=False):
    issue = add_issue(by, title, body)
    issue["pull_request"] = {name: shapes.API for name in ("url", "html_url", "diff_url", "patch_url")}
    return pulls.setdefault(issue["number"], shapes.pull(issue["number"], by, title, body, head, base, draft))


def current(pull):
    pull["head"]["sha"] = tip(pull["head"]["ref"])
    return pull


def head_of(number):
    return current(pulls[number])["head"]["sha"]


ORDERS = {
    "issue": add_issue,
    "pull": add_pull,
    "comment": lambda *given: add(comments, shapes.comment(next(ids), *given)),
    "line": lambda *given: add(lines, shapes.line_comment(next(ids), *given)),
    "review": lambda *given: add(reviews, shapes.review(next(ids), *given)),
    "submit": lambda id: next(review for review in reviews if review["id"] == id).update(state="COMMENTED"),
    "check": lambda number, *given: add(checks, shapes.check_run(next(ids), head_of(number), *given)),
    "status": lambda number, *given: add(statuses, (head_of(number), shapes.status(next(ids), *given))),
    "close": lambda number, merged: pulls[number].update(state="closed", merged=merged, merged_at=shapes.now() if merged else None),
    # The next request that matches gets this reply. With "after", it is carried out all the same.
    "fault": lambda fault: add(faults, fault),
    # The token lacks the permission for paths that hold this.
    "withhold": lambda part: add(withheld, part),
    "state": lambda: {"requests": requests, "pulls": list(pulls.values()), "comments": comments},
}


def of(items, number):
    return [item for item in items if item.get("issue_url", item.get("pull_request_url")).endswith(f"/{number}")]


def create_pull(title, body, head, base, draft):
    label, head = head if ":" in head else f"acme:{head}", head.split(":")[-1]
    exists = any(pull["head"]["ref"] == head and pull["state"] == "open" for pull in pulls.values())
    if exists or not tip(head) or not tip(base):
        error = {"resource": "PullRequest", "code": "custom", "message": "A pull request already exists, or a branch does not."}
        return 422, {"message": "Validation Failed", "errors": [error], "documentation_url": shapes.WEB}
    pull = current(add_pull("me", title, body, head, base, draft))
    pull["head"]["label"] = label
    return 201, pull


def route(method, path, query, body):
    def changed(items):
        items = [item for item in items if item["updated_at"] >= query["since"]]
        return sorted(items, key=lambda item: (item["updated_at"], item["id"]), reverse=query["direction"] == "desc")

    parts = [int(part) if part.isdigit() and len(part) < 9 else part for part in path.split("/")[1:]]
    if parts == ["user"]:
        return 200, shapes.user("me")
    if any(part in path for part in withheld):
        return 403, {"message": "Resource not accessible by personal access token", "documentation_url": shapes.WEB}
    match [method, *parts[3:]] if parts[:3] == ["repos", "acme", "shop"] else None:
        case ["GET"]: return 200, shapes.repository()
        case ["GET", "issues"]: return 200, changed(issues.values())
        case ["GET", "issues", "comments"]: return 200, changed(comments)
        case ["GET", "pulls", "comments"]: return 200, changed(lines)
        case ["GET", "issues", number] if number in issues: return 200, issues[number]
        case ["GET", "issues", number, "comments"]: return 200, of(comments, number)
        case ["POST", "issues", number, "comments"]: return 201, ORDERS["comment"](number, "me", body["body"])
        case ["GET", "pulls"]: return 200, [current(pull) for pull in pulls.values() if pull["head"]["label"] == query["head"]]
        case ["POST", "pulls"]: return create_pull(**body)
        case ["GET" | "PATCH", "pulls", number] if number in pulls:
            pulls[number].update(body or {})
            return 200, current(pulls[number])
        case ["GET", "pulls", number, "comments"]: return 200, of(lines, number)
        case ["GET", "pulls", number, "reviews"]: return 200, of(reviews, number)
        case ["GET", "commits", sha, "check-runs"]:
            found = [check for check in checks if check["head_sha"] == sha]
            return 200, {"total_count": len(found), "check_runs": found}
        case ["GET", "commits", sha, "status"]:
            return 200, shapes.combined_status(sha, [status for commit, status in statuses if commit == sha])
        case ["GET", "actions", "runs"]:
            found = [check for check in checks if check["head_sha"] == query["head_sha"]]
            return 200, {"total_count": len(found), "workflow_runs": [shapes.workflow_run(check) for check in found]}
        case ["GET", "actions", "runs", id, "jobs"]:
            return 200, {"total_count": 1, "jobs": [shapes.job(check) for check in checks if check["id"] == id]}
        case ["GET", "check-runs", _, "annotations"]: return 200, [shapes.annotation()]
    return 404, {"message": "Not Found", "documentation_url": shapes.WEB, "status": "404"}


class Handler(BaseHTTPRequestHandler):
    def answer(self):
        body = json.loads(self.rfile.read(int(self.headers.get("content-length", 0))) or "null")
        with lock:
            status, reply, headers = self.decide(body)
            text = reply if isinstance(reply, bytes) else json.dumps(reply).encode()
            if status == 200:
                headers["etag"] = f'W/"{hashlib.sha1(text + headers.get("link", "").encode()).hexdigest()}"'
                if self.headers.get("if-none-match") == headers["etag"]:
                    status, text = 304, b""
            requests.append({"line": f"{self.command} {self.path}", "status": status, "at": time.time(),
                             "version": self.headers.get("x-github-api-version")})
        self.send_response(status)
        for name, value in ({"content-type": "application/json", "content-length": len(text)} | headers).items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(text)

    def decide(self, body):
        if self.path == "/storage/log":
            return (400, b"The token came along", {}) if "authorization" in self.headers else (200, shapes.JOB_LOG, {})
        if self.path.endswith("/logs"):
            return 302, b"", {"location": f"{ADDRESS}/storage/log"}
        if self.headers.get("authorization") != f"Bearer {TOKEN}":
            return 401, {"message": "Bad credentials", "documentation_url": shapes.WEB}, {}
        address = urlsplit(self.path)
        query = dict(parse_qsl(address.query))
        fault = next((fault for fault in faults if re.search(fault["on"], f"{self.command} {self.path}")), None)
        if fault:
            faults.remove(fault)
            if fault.get("after"):
                route(self.command, address.path, query, body)
            headers = fault.get("headers", {})
            if "reset_in" in fault:
                headers |= {"x-ratelimit-remaining": 0, "x-ratelimit-reset": int(time.time()) + fault["reset_in"]}
            return fault["status"], fault.get("body", {"message": "Something is wrong"}), headers
        status, reply = route(self.command, address.path, query, body)
        if not isinstance(reply, list):
            return status, reply, {}
        page = int(query.get("page", 1))
        link = f'<{ADDRESS}{address.path}?{urlencode(query | {"page": page + 1})}>; rel="next", <{ADDRESS}>; rel="last"'
        return status, reply[(page - 1) * PAGE:page * PAGE], {"link": link} if len(reply) > page * PAGE else {}

    do_GET = do_POST = do_PATCH = answer

    def log_message(self, *_):
        pass


server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
server.handle_error = lambda *_: isinstance(sys.exc_info()[1], ConnectionError) or sys.excepthook(*sys.exc_info())
ADDRESS = f"http://127.0.0.1:{server.server_port}"
threading.Thread(target=server.serve_forever, daemon=True).start()
print(json.dumps(ADDRESS), flush=True)
for line in sys.stdin:
    name, *arguments = json.loads(line)
    with lock:
        print(json.dumps(ORDERS[name](*arguments)), flush=True)

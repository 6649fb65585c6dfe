"""Replies with every field that GitHub's OpenAPI description requires, for the repository acme/shop."""

import time

API = "https://api.github.com/repos/acme/shop"
WEB = "https://github.com/acme/shop"


def now():
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())


def filled(id, urls="", nulls="", zeros="", falses="", **given):
    groups = [([f"{name}_url" for name in urls.split()], API), (nulls.split(), None), (zeros.split(), 0), (falses.split(), False)]
    common = {"id": id, "node_id": f"N{id}", "url": API, "created_at": now(), "updated_at": now()}
    return common | {name: value for names, value in groups for name in names} | given


def links(names):
    return {name: {"href": API} for name in names.split()}


def user(login):
    urls = "avatar events followers following gists html organizations received_events repos starred subscriptions"
    return filled(1, urls, "gravatar_id bio blog company email hireable location name",
                  "followers following public_gists public_repos", "site_admin", login=login, type="User")


def repository():
    urls = """archive assignees blobs branches collaborators comments commits compare contents contributors deployments
        downloads events forks git_commits git_refs git_tags hooks html issue_comment issue_events issues keys labels
        languages merges milestones notifications pulls releases stargazers statuses subscribers subscription tags teams
        trees clone git ssh svn"""
    zeros = "forks forks_count open_issues open_issues_count size stargazers_count watchers watchers_count network_count subscribers_count"
    falses = "fork private has_downloads has_issues has_projects has_wiki has_pages has_discussions archived disabled"
    return filled(1, urls, "description homepage language mirror_url license", zeros, falses, name="shop",
                  full_name="acme/shop", default_branch="main", pushed_at=now(), owner=user("acme"))


def post(id, by, body, **more):
    return filled(id, user=user(by), body=body, author_association="NONE", **more)


def issue(number, by, title, body):
    return post(number, by, body, urls="comments events labels repository", nulls="assignee closed_at milestone",
                zeros="comments", number=number, title=title, state="open", labels=[], locked=False,
                html_url=f"{WEB}/issues/{number}")


def comment(id, number, by, body):
    return post(id, by, body, issue_url=f"{API}/issues/{number}", html_url=f"{WEB}/issues/{number}#issuecomment-{id}")


def review(id, number, by, body, state):
    return post(id, by, body, urls="html", state=state, commit_id=None, pull_request_url=f"{API}/pulls/{number}",
                _links=links("html pull_request"))


def line_comment(id, number, by, body, path, review=None):
    return post(id, by, body, urls="html", path=path, line=2, diff_hunk="@@ -1,2 +1,2 @@\n alpha\n+BETA", commit_id="0",
                original_commit_id="0", pull_request_review_id=review, pull_request_url=f"{API}/pulls/{number}",
                _links=links("self html pull_request"))


def pull(number, by, title, body, head, base, draft=False):
    def tip(branch):
        return {"label": f"acme:{branch}", "ref": branch, "sha": "", "repo": repository(), "user": user("acme")}

    return post(number, by, body, urls="comments commits diff issue patch review_comment review_comments statuses",
                nulls="assignee closed_at merge_commit_sha merged_at milestone auto_merge mergeable merged_by",
                zeros="additions changed_files comments commits deletions review_comments",
                falses="locked merged maintainer_can_modify", number=number, title=title, state="open", labels=[],
                draft=draft, mergeable_state="unknown", html_url=f"{WEB}/pull/{number}", head=tip(head), base=tip(base),
                _links=links("comments commits statuses html issue review_comments review_comment self"))


def check_run(id, sha, name, conclusion, summary):
    output = {"title": None, "summary": summary, "text": None, "annotations_count": 1, "annotations_url": API}
    return filled(id, "html details", "started_at completed_at external_id check_suite app", head_sha=sha, name=name,
                  status="completed", conclusion=conclusion, output=output, pull_requests=[])


def workflow_run(check):
    return filled(check["id"], "html jobs logs", **{name: check[name] for name in ("head_sha", "status", "conclusion")})


def job(check):
    return workflow_run(check) | {"name": check["name"], "html_url": f"{WEB}/actions/runs/1/job/{check['id']}", "steps": []}


LOG_LINES = [*["Collecting"] * 20000, "FAILED test_tax.py::test_total", "##[error]Exit code 1.", *["Cleaning up"] * 100]
JOB_LOG = "".join(f"2026-01-05T10:00:00.0000000Z {line}\n" for line in LOG_LINES).encode()


def annotation():
    return {"path": "notes.txt", "blob_href": WEB, "start_line": 3, "end_line": 3, "start_column": None, "end_column": None,
            "annotation_level": "failure", "title": None, "message": "gamma is misspelled", "raw_details": None}


def status(id, context, state, description):
    return filled(id, nulls="target_url avatar_url", context=context, state=state, description=description)


def combined_status(sha, statuses):
    return {"state": "failure" if statuses else "pending", "sha": sha, "url": API, "commit_url": API,
            "total_count": len(statuses), "statuses": statuses, "repository": repository()}

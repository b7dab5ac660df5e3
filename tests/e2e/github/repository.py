"""One repository as the double keeps it. Each operation gives a status and a reply's own fields."""

import hashlib
import itertools

FULL_NAME = "acme/shop"
REPOSITORY_ID = 4242


class Refusal(Exception):
    def __init__(self, status, message, headers=None, **fields):
        self.status, self.headers, self.body = status, headers, {"message": message, **fields}


def _found(items, key):
    if key not in items:
        raise Refusal(404, "Not Found")
    return items[key]


def pull_request(number, sha, base, *, fork=False, title="Add a kettle", state="open"):
    home = {"id": REPOSITORY_ID, "full_name": FULL_NAME}
    away = {"id": REPOSITORY_ID + 1, "full_name": "stranger/shop"}
    return {
        "number": number,
        "title": title,
        "state": state,
        "head": {"ref": f"topic-{number}", "sha": sha, "repo": away if fork else home},
        "base": {"ref": "main", "sha": base, "repo": home},
    }


class Repository:
    def __init__(self):
        self.tags = {}
        """To a commit, or to a key of `annotated`."""
        self.annotated = {}
        self.releases, self.assets, self.check_runs, self.pulls = {}, {}, {}, {}
        self.contents, self._owners = {}, {}
        self.uploads_url = ""
        self._ids = itertools.count(1001)
        self.operations = {
            "git/get-ref": self._get_ref,
            "git/get-tag": lambda a, _: (200, self._pointer(_found(self.annotated, a["tag_sha"]))),
            "git/create-ref": self._create_ref,
            "repos/list-releases": lambda *_: (200, list(self.releases.values())[::-1]),
            "repos/get-release": lambda a, _: (200, _found(self.releases, a["release_id"])),
            "repos/create-release": lambda _, body: (201, self.add_release(**body)),
            "repos/update-release": self._update_release,
            "repos/list-release-assets": lambda a, _: (200, self.assets_of(a["release_id"])),
            "repos/get-release-asset": lambda a, _: (200, _found(self.assets, a["asset_id"])),
            "repos/upload-release-asset": self._upload,
            "pulls/list": self._list_pulls,
            "pulls/get": lambda a, _: (200, _found(self.pulls, a["pull_number"])),
            "checks/create": self._create_check,
            "checks/update": self._update_check,
            "checks/list-for-ref": self._list_checks,
        }

    def add_release(self, tag_name, **fields):
        n = next(self._ids)
        upload = f"{self.uploads_url}/repos/{FULL_NAME}/releases/{n}/assets{{?name,label}}"
        urls = {"upload_url": upload, "html_url": f"https://github.invalid/releases/{n}"}
        usual = {"id": n, "tag_name": tag_name, "draft": False, "prerelease": False}
        self.releases[n] = usual | urls | fields
        return self.releases[n]

    def add_asset(self, release_id, name, content, state="uploaded"):
        n, digest = next(self._ids), f"sha256:{hashlib.sha256(content).hexdigest()}"
        facts = {"id": n, "name": name, "size": len(content), "state": state, "digest": digest}
        self.assets[n], self.contents[n], self._owners[n] = facts, content, release_id
        return facts

    def assets_of(self, release_id):
        return [asset for n, asset in self.assets.items() if self._owners[n] == release_id]

    def _pointer(self, sha):
        return {"object": {"type": "tag" if sha in self.annotated else "commit", "sha": sha}}

    def _get_ref(self, arguments, _):
        return 200, self._pointer(_found(self.tags, arguments["ref"].removeprefix("tags/")))

    def _create_ref(self, _, body):
        name = body["ref"].removeprefix("refs/tags/")
        if name in self.tags:
            raise Refusal(422, "Reference already exists")
        self.tags[name] = body["sha"]
        return 201, self._pointer(body["sha"])

    def _update_release(self, arguments, body):
        release = _found(self.releases, arguments["release_id"])
        release |= {"tag_name": "untagged-0123"} | body if release["draft"] else body
        return 200, release

    def _upload(self, arguments, content):
        release = _found(self.releases, arguments["release_id"])
        if any(asset["name"] == arguments["name"] for asset in self.assets_of(release["id"])):
            raise Refusal(422, "Validation Failed")
        return 201, self.add_asset(release["id"], arguments["name"], content)

    def _list_pulls(self, arguments, _):
        state = arguments.get("state", "open")
        return 200, [pull for pull in self.pulls.values() if pull["state"] == state][::-1]

    def _create_check(self, _, body):
        n = next(self._ids)
        self.check_runs[n] = {"id": n, "status": "queued"} | body
        return 201, self.check_runs[n]

    def _update_check(self, arguments, body):
        check = _found(self.check_runs, arguments["check_run_id"])
        check |= body
        return 200, check

    def _list_checks(self, arguments, _):
        checks = [
            check
            for check in reversed(self.check_runs.values())
            if check["head_sha"] == arguments["ref"]
            and arguments.get("check_name") in (None, check["name"])
        ]
        if arguments.get("filter", "latest") == "latest":
            checks = list({check["name"]: check for check in reversed(checks)}.values())
        return 200, {"total_count": len(checks), "check_runs": checks}

"""Keeps one orch Job for each Site, and reports in the Site's status how it is doing."""

import base64
import contextlib
import json
import logging
import threading
import time
from collections.abc import Callable
from datetime import datetime, timezone
from http import HTTPStatus
from typing import Any, NamedTuple, cast

from kubernetes import client, config, watch
from kubernetes.client.exceptions import ApiException

Object = dict[str, Any]
Key = tuple[str, str]  # The namespace and name of a Site, and of its Job.

LABEL = "example.com/site"
REQUEST_SECONDS = 15
WATCH_SECONDS = 300
LONGEST_BACKOFF_SECONDS = 30

log = logging.getLogger("site-operator")


class Kind(NamedTuple):
    group: str
    version: str
    plural: str

    def within(self, namespace: str) -> tuple[str, str, str, str]:
        """The first arguments of the client's calls on one namespace."""
        return self.group, self.version, namespace, self.plural


SITES = Kind("example.com", "v1", "sites")
JOBS = Kind("orch.io", "v1", "jobs")
EVENTS = Kind("orch.io", "v1", "events")


class JobError(Exception):
    """The Site cannot have its Job, for a reason that its author should read."""


def job_spec(site: Object) -> Object:
    # In base64, no file's text can be taken for a template's.
    templates = [
        {
            "destination": f"local/www/{file['path']}",
            "data": '{{ base64Decode "' + base64.b64encode(file["content"].encode()).decode() + '" }}',
        }
        for file in site["spec"]["files"]
    ]
    server = {
        "name": "server",
        "process": {"command": "python3", "args": ["-m", "http.server", "-d", "local/www", "${ORCH_PORT_http}"]},
        "resources": {"cpu": "100m", "memory": "64Mi"},
        "templates": templates,
    }
    check = {"http": {"path": "/"}, "interval": "2s"}
    group = {
        "name": "web",
        "count": site["spec"]["replicas"],
        "ports": [{"name": "http"}],
        "services": [{"name": site["metadata"]["name"], "port": "http", "checks": [check]}],
        "tasks": [server],
    }
    return {"type": "service", "update": {"minHealthyTime": "1s"}, "groups": [group]}


def reference(site: Object) -> Object:
    metadata = site["metadata"]
    return {"apiVersion": site["apiVersion"], "kind": site["kind"], "name": metadata["name"], "uid": metadata["uid"]}


def key_of(item: Object) -> Key:
    return item["metadata"]["namespace"], item["metadata"]["name"]


def ready_condition(item: Object) -> Object:
    return next((it for it in item.get("status", {}).get("conditions", []) if it["type"] == "Ready"), {})


class Queue:
    """The keys to look at, each once, and when. A key that keeps failing delays no other."""

    def __init__(self) -> None:
        self._due: dict[Key, float] = {}
        self._changed = threading.Condition()

    def add(self, key: Key, delay: float = 0) -> None:
        with self._changed:
            due = time.monotonic() + delay
            self._due[key] = min(due, self._due.get(key, due))
            self._changed.notify()

    def take(self) -> Key:
        with self._changed:
            while True:
                key = min(self._due, key=self._due.__getitem__, default=None)
                if key is not None and self._due[key] <= time.monotonic():
                    del self._due[key]
                    return key
                self._changed.wait(None if key is None else self._due[key] - time.monotonic())


class Operator:
    def __init__(self) -> None:
        self.api = client.CustomObjectsApi()
        self.queue = Queue()

    def run(self) -> None:
        for kind, selector in [(SITES, ""), (JOBS, LABEL)]:
            threading.Thread(target=self.follow, args=(kind, selector), daemon=True).start()
        delays: dict[Key, float] = {}
        while True:
            key = self.queue.take()
            try:
                self.reconcile(key)
                delays.pop(key, None)
            except Exception as error:
                delays[key] = min(2 * delays.get(key, 0.1), LONGEST_BACKOFF_SECONDS)
                log.warning("%s/%s: %s; trying again in %.1fs", *key, explain(error), delays[key])
                self.queue.add(key, delays[key])

    def follow(self, kind: Kind, selector: str) -> None:
        """Queues the key of whatever changes, for ever. After any break it lists again."""
        list_all: Callable[..., Any] = self.api.list_cluster_custom_object
        while True:
            try:
                page = list_all(*kind, limit=1, _request_timeout=REQUEST_SECONDS)
                version = page["metadata"]["resourceVersion"]
                # Every Site, even for the watch of Jobs: no list shows a Job that was deleted meanwhile.
                for site in list_all(*SITES, _request_timeout=REQUEST_SECONDS)["items"]:
                    self.queue.add(key_of(site))
                log.info("watching %s from %s", kind.plural, version)
                while True:
                    for event in watch.Watch().stream(
                        list_all,
                        *kind,
                        label_selector=selector,
                        resource_version=version,
                        allow_watch_bookmarks=True,
                        timeout_seconds=WATCH_SECONDS,
                        _request_timeout=WATCH_SECONDS + REQUEST_SECONDS,
                    ):
                        version = event["raw_object"]["metadata"]["resourceVersion"]
                        if event["type"] != "BOOKMARK":
                            self.queue.add(key_of(event["raw_object"]))
            except Exception as error:
                if isinstance(error, ApiException) and error.status == HTTPStatus.GONE:
                    log.info("the watch of %s has expired; listing again", kind.plural)
                else:
                    log.warning("cannot follow %s: %s", kind.plural, explain(error))
                time.sleep(1)

    def reconcile(self, key: Key) -> None:
        """Works from what is there now, and writes nothing when all is as it should be."""
        site = self.find(SITES, key)
        # orch deletes the Job with its owner.
        if site is None or "deletionTimestamp" in site["metadata"]:
            return
        try:
            job = self.ensure_job(site)
        except JobError as error:
            if self.write_status(site, None, "JobRefused", str(error)):
                self.record(site, "Warning", "JobRefused", str(error))
            raise
        status = job.get("status", {})
        is_current = status.get("observedGeneration") == job["metadata"]["generation"]
        if is_current and status["stable"] and ready_condition(job).get("status") == "True":
            self.write_status(site, job, "Serving", "every server has the current files")
        else:
            self.write_status(site, job, "RollingOut", status.get("message", "the servers are starting"))

    def ensure_job(self, site: Object) -> Object:
        namespace, name = key = key_of(site)
        job, spec = self.find(JOBS, key), job_spec(site)
        if job is None:
            owner = reference(site) | {"controller": True, "blockOwnerDeletion": True}
            metadata = {"name": name, "labels": {LABEL: name}, "ownerReferences": [owner]}
            job = {"apiVersion": "orch.io/v1", "kind": "Job", "metadata": metadata, "spec": spec}
            job = write_job(self.api.create_namespaced_custom_object, *JOBS.within(namespace), job)
            self.record(site, "Normal", "JobCreated", f"created job {name}")
        elif all(owner["uid"] != site["metadata"]["uid"] for owner in job["metadata"].get("ownerReferences", [])):
            raise JobError(f"there is a job {name} already, which this site does not own")
        elif job["spec"] != spec or LABEL not in job["metadata"].get("labels", {}):
            job["spec"] = spec
            job["metadata"].setdefault("labels", {})[LABEL] = name
            job = write_job(self.api.replace_namespaced_custom_object, *JOBS.within(namespace), name, job)
            self.record(site, "Normal", "JobUpdated", f"updated job {name}")
        return job

    def write_status(self, site: Object, job: Object | None, reason: str, message: str) -> bool:
        """Says whether it changed."""
        old = ready_condition(site)
        ready = {"type": "Ready", "status": str(reason == "Serving"), "reason": reason, "message": message}
        now = datetime.now(timezone.utc).strftime("%Y-%m-%dT%H:%M:%SZ")
        ready["lastTransitionTime"] = (
            old.get("lastTransitionTime", now) if old.get("status") == ready["status"] else now
        )
        groups = (job or {}).get("status", {}).get("groups", {})
        status = {
            "observedGeneration": site["metadata"]["generation"],
            "readyReplicas": sum(group.get("healthy", 0) for group in groups.values()),
            "conditions": [ready],
        }
        if status == site.get("status"):
            return False
        namespace, name = key_of(site)
        self.api.replace_namespaced_custom_object_status(
            *SITES.within(namespace), name, site | {"status": status}, _request_timeout=REQUEST_SECONDS
        )
        return True

    def record(self, site: Object, event_type: str, reason: str, message: str) -> None:
        namespace, name = key_of(site)
        log.info("%s/%s: %s", namespace, name, message)
        spec = {"regarding": reference(site), "type": event_type, "reason": reason, "message": message}
        event = {"apiVersion": "orch.io/v1", "kind": "Event", "metadata": {}, "spec": spec}
        self.api.create_namespaced_custom_object(*EVENTS.within(namespace), event, _request_timeout=REQUEST_SECONDS)

    def find(self, kind: Kind, key: Key) -> Object | None:
        namespace, name = key
        try:
            found = self.api.get_namespaced_custom_object(
                *kind.within(namespace), name, _request_timeout=REQUEST_SECONDS
            )
        except ApiException as error:
            if error.status == HTTPStatus.NOT_FOUND:
                return None
            raise
        return cast(Object, found)


def write_job(call: Callable[..., Any], *arguments: object) -> Object:
    try:
        job: Object = call(*arguments, _request_timeout=REQUEST_SECONDS)
    except ApiException as error:
        if error.status == HTTPStatus.UNPROCESSABLE_ENTITY:
            raise JobError(explain(error)) from error
        raise
    return job


def explain(error: Exception) -> str:
    """The message of the server's Status, if there is one."""
    try:
        return str(json.loads(getattr(error, "body", ""))["message"])
    except (ValueError, KeyError, TypeError):
        return str(error)


def main() -> None:
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(message)s")
    logging.getLogger("urllib3").setLevel(logging.ERROR)
    config.load_kube_config()
    with contextlib.suppress(KeyboardInterrupt):
        Operator().run()


if __name__ == "__main__":
    main()

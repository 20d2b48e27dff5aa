"""A stand-in for ClearML's API and file servers on loopback. It holds requests to the installed SDK's own schemas."""

import base64
import email
import json
import re
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from importlib import import_module
from uuid import uuid4

import jsonschema
import jwt

EVENTS = {
    "training_stats_scalar": "MetricsScalarEvent",
    "log": "TaskLogEvent",
    "plot": "MetricsPlotEvent",
    "training_debug_image": "MetricsImageEvent",
}


class Refusal(Exception):
    pass


def schema(service, name):
    return getattr(import_module(f"clearml.backend_api.services.v2_23.{service}"), name)._schema


class Server(ThreadingHTTPServer):
    """`fault(endpoint)` may return "stall", "drop" (hang up), "deaf" (act, then hang up) or an HTTP status."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.projects, self.tasks, self.models, self.files = {}, {}, {}, {}
        self.events, self.calls, self.invalid = [], [], []
        self.fault = lambda endpoint: None
        self.lock, self.stopped = threading.Lock(), threading.Event()
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def stop(self):
        self.stopped.set()
        self.shutdown()
        self.server_close()

    def sent(self, kind, task):
        return [event for event in self.events if event["type"] == kind and event["task"] == task["id"]]

    def console(self, task):
        events = sorted(self.sent("log", task), key=lambda event: event["timestamp"])
        return "".join(event["msg"] + "\n" for event in events)

    def answer(self, service, action, body):
        if (service, action) == ("events", "add_batch"):
            events = [json.loads(line) for line in body.splitlines()]
            for event in events:
                jsonschema.validate(event, schema("events", EVENTS[event["type"]]) | {"definitions": LOG_LEVELS})
                self.task(event["task"])
            self.events += events
            return {"added": len(events), "errors": 0, "errors_info": {}}

        data, rules = json.loads(body), schema(service, action.title().replace("_", "") + "Request")
        data.pop("method")  # the SDK adds this to every request
        jsonschema.validate(data, rules)
        assert set(data) <= set(rules["properties"]), f"unknown fields in {data}"
        if action == "get_all":
            found = [item for item in getattr(self, service).values() if matches(item, data)]
            return {service: [{key: item[key] for key in data["only_fields"] if key in item} for item in found]}
        if action == "create":
            if len(data["name"]) < 3:
                raise Refusal("Validation error (String value is too short: ['name'])")
            if service == "projects" and any(item["name"] == data["name"] for item in self.projects.values()):
                raise Refusal("Value combination already exists")
            if "parent" in data:
                self.task(data["parent"])
            item = {"id": uuid4().hex, "status": "created", **data}
            getattr(self, service)[item["id"]] = item
            return {"id": item["id"]}

        task = self.task(data.pop("task"))
        if action == "get_task_log":
            return {"events": sorted(self.sent("log", task), key=lambda e: -e["timestamp"])[: data["batch_size"]]}
        if action in ("started", "stopped", "completed", "failed"):
            task["status"] = action.replace("started", "in_progress")
        elif action in ("edit", "add_or_update_artifacts") and task["status"] != "created" and not data.get("force"):
            raise Refusal("Invalid task status")
        if action == "add_or_update_artifacts":
            if task["status"] not in ("created", "in_progress"):
                raise Refusal("Invalid task status")
            task.setdefault("artifacts", {}).update({item["key"]: item for item in data["artifacts"]})
        elif action == "add_or_update_model":
            task.setdefault("models", {})[data["type"], data["name"]] = self.models[data["model"]]
        else:
            task.update(data)
        return {} if action == "ping" else {"updated": 1}

    def task(self, task_id):
        if task_id not in self.tasks:
            raise Refusal("Invalid task id")
        return self.tasks[task_id]


LOG_LEVELS = {"log_level_enum": {"enum": ["debug", "info", "warning", "error"]}}


def matches(item, query):
    listed = all(item.get(key) in query[key] for key in ("id", "project", "task", "uri") if key in query)
    return listed and re.search(query.get("name", ""), item["name"])


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        server, body = self.server, self.rfile.read(int(self.headers.get("Content-Length", 0)))
        endpoint = self.path.split("?")[0].split("/")[-1] or "upload"
        server.calls.append(endpoint)
        fault = server.fault(endpoint)
        if fault == "stall":
            server.stopped.wait()
        if fault in ("stall", "drop"):
            return
        status, data, message = fault if isinstance(fault, int) else 200, {}, "OK"
        try:
            with server.lock:
                data = self.act(endpoint, body) if status == 200 else {}
        except Refusal as error:
            status, message = 401 if endpoint == "auth.login" else 400, str(error)
        except Exception as error:
            server.invalid.append(f"{endpoint}: {error!r}")
            status, message = 400, repr(error)
        if fault == "deaf":
            return
        meta = {"id": "1", "trx": "1", "result_code": status, "result_subcode": 0, "result_msg": message}
        meta["endpoint"] = {"name": endpoint, "requested_version": "2.23", "actual_version": "1.0"}
        reply = json.dumps({"meta": meta, "data": data}).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(reply)))
        self.end_headers()
        self.wfile.write(reply)

    do_POST = do_GET

    def act(self, endpoint, body):
        scheme, _, secret = self.headers["Authorization"].partition(" ")
        if endpoint == "auth.login":
            if base64.b64decode(secret) != b"access:secret":
                raise Refusal("Unauthorized (invalid credentials)")
            claims = {"exp": int(time.time()) + 86400, "api_version": "2.31", "server_version": "2.0.0"}
            return {"token": jwt.encode(claims, "k" * 32)}
        assert scheme == "Bearer"
        if endpoint == "upload":
            form = email.message_from_bytes(f"Content-Type: {self.headers['Content-Type']}\r\n\r\n".encode() + body)
            for part in form.get_payload():
                self.server.files[f"{self.server.url}/{part.get_filename().lstrip('/')}"] = part.get_payload(
                    decode=True
                )
            return {}
        return self.server.answer(*endpoint.split("."), body)

    def log_message(self, *_):
        pass

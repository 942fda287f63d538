"""Appends each task's result to the file that RECORD_FILE names, as a line of JSON, beside Ansible's usual output."""

from __future__ import annotations

import json
import os
from typing import Protocol

from ansible.plugins.callback import CallbackBase


class Named(Protocol):
    def get_name(self) -> str: ...


class TaskResult(Protocol):
    _task: Named
    _result: dict[str, object]


class CallbackModule(CallbackBase):
    CALLBACK_VERSION = 2.0
    CALLBACK_TYPE = "aggregate"
    CALLBACK_NAME = "record"

    def v2_runner_on_ok(self, result: TaskResult) -> None:
        record(result, failed=False)

    def v2_runner_item_on_ok(self, result: TaskResult) -> None:
        record(result, failed=False)

    def v2_runner_on_failed(self, result: TaskResult, ignore_errors: bool = False) -> None:
        record(result, failed=True)


def record(result: TaskResult, failed: bool) -> None:
    line = json.dumps({**result._result, "task": result._task.get_name(), "failed": failed}, default=str)
    with open(os.environ["RECORD_FILE"], "a", encoding="utf-8") as file:
        print(line, file=file)

"""The triggers and settings that the workers run. Each run's parameters name what caused it."""

import shutil
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from gridtrigger_emulator import ACCOUNT
from tests.faults import function
from tests.faults.tries import RETRIES
from tests.support.definitions import GROUP, blob, custom, tumbling
from tests.support.site import Site

LEASE = 2
MAX_FILES = 25
MAX_RUNNING = 4
SHARED_CONCURRENCY = 32
SET_FILES = ("customers.csv", "orders.csv", "stock.csv")
SET_COUNT = 5
QUEUE = "events"
SECOND, MINUTE = timedelta(seconds=1), timedelta(minutes=1)

RECURRENCE, SLIDING = "Ticks/Clock", "Slices/Clock"
CLOCKS = (RECURRENCE, SLIDING, "Parent", "Child")
LANES = ("Queue", "Skip", "Latest")
# The target answers these with 202 and is polled, so that their runs can be seen to overlap.
LASTING = (*LANES, "Limited", "Parent", "Child")

_PATH = "concat(triggerBody().folderPath, '/', triggerBody().fileName)"
_FILE = {"cause": f"@{_PATH}"}
_VERSION = {"cause": f"@concat({_PATH}, ' ', triggerBody().event.data.eTag)"}
_GROUP = {name: f"@triggerBody().{name}" for name in ("files", "key", "late")}
_WINDOW = {"cause": "@trigger().outputs.windowStartTime"}

_SETTINGS = """
lease = "{lease}s"
drain = "1s"

[targets.default]
type = "http"
timeout = "5s"
max_attempts = 1000
backoff = "0.1s"
max_backoff = "1s"
poll_interval = "0.05s"

[targets.long]
type = "http"
timeout = "1h"

[targets.shared]
type = "http"
timeout = "1h"
max_concurrency = {shared_concurrency}

[pipelines]
Long.target = "long"
Hanging.target = "shared"
Neighbour.target = "shared"
Expiring.target = "long"

[triggers.Pattern]
pattern = '(?P<table>[a-z]+)_(?P<number>\\d+)\\.csv$'
parameters = {{ cause = "@concat(triggerBody().match.table, ' ', triggerBody().match.number)" }}

[triggers.Batch]
batch = {{ quiet = "{quiet}s", max_wait = "3s", max_files = {max_files} }}

[triggers.Marker]
wait_for = {{ marker = "_SUCCESS", quiet = "0.1s", timeout = "6h" }}

[triggers.Named]
wait_for = {{ files = {set_files}, timeout = "6h" }}

[triggers.Counted]
wait_for = {{ count = {set_count}, timeout = "6h" }}

[triggers.Incomplete]
wait_for = {{ files = {set_files}, timeout = "1s" }}
on_failure = "Alert"

[triggers.Queue]
overlap = "queue"
overlap_key = "@triggerBody().folderPath"

[triggers.Skip]
overlap = "skip"
overlap_key = "@triggerBody().folderPath"

[triggers.Latest]
overlap = "latest"
overlap_key = "@triggerBody().folderPath"

[triggers.Limited]
max_running = {max_running}

[triggers.Failing]
on_failure = "Alert"

[triggers.Silent]
expect = {{ within = "2s", run = "Alert" }}

[triggers.Parent]
backfill = true

[triggers.Child]
backfill = true

[triggers."Slices/Clock"]
backfill = true
parameters = {{ cause = "@trigger().outputs.windowStartTime" }}

[triggers."Ticks/Clock"]
catch_up = "all"
grace = "0.5s"
parameters = {{ cause = "@trigger().scheduledTime" }}
"""
_NEW_OPTIONS = """
[targets.function]
type = "python"
function = "function.py:load"
max_attempts = 1000
max_concurrency = 4

[targets.factory]
type = "adf"
endpoint = "{factory_url}"
subscription = "0"
factory = "sales"
start_rate = 500
poll_rate = 500
poll_interval = "0.1s"
recovery_wait = "1s"
max_attempts = 1000
backoff = "0.1s"
max_backoff = "1s"

[pipelines.Function]
target = "function"

[pipelines.Factory]
target = "factory"

[triggers.Flaky]
retry = {{ count = {retries}, interval = "0.2s" }}
on_success = "Publish"
on_failure = "Alert"
"""
_STORAGE = """
[storage.{account}]
connection_string = "{connection_string}"

[triggers.Stored]
settle = "1s"
sweep_every = "{sweep_seconds}s"
sweep_min_age = "3s"
"""
_SOURCE = """
[sources.queue]
type = "queue"
connection_string = "{connection_string}"
queue = "{queue}"
poll_interval = "0.2s"
visibility_timeout = "8s"
"""


@dataclass(frozen=True)
class Project:
    began: datetime
    past_windows: int
    """Each waits for the one before, so they are still being worked through while the faults come."""
    sweep_seconds: int
    """The time between sweeps. A long run uploads so many blobs that frequent sweeps would fill a core."""
    connection_string: str | None
    queue_connection_string: str | None
    target_url: str
    slow_target_url: str
    factory_url: str
    begins_on_first_release: bool
    """Version 0 then has only what that release knows: no queue, function, `retry` or chain."""

    def has_new_options(self, version):
        return version > 0 or not self.begins_on_first_release

    def variables(self, worker, version):
        """Each worker names itself in its calls."""
        usual, slow = (f"{url}?caller={worker}" for url in (self.target_url, self.slow_target_url))
        targets = {"DEFAULT__URL": usual, "LONG__URL": slow, "SHARED__URL": slow}
        if self.has_new_options(version):
            targets["FACTORY__RESOURCE_GROUP"] = worker
        variables = {f"GRIDTRIGGER_TARGETS__{key}": value for key, value in targets.items()}
        return variables | {function.URL_VARIABLE: slow}

    @property
    def first_window(self):
        return self.began.replace(second=0) - self.past_windows * MINUTE

    def write(self, root, version):
        """Each version adds a trigger, and changes a parameter and a setting."""
        documents = [
            _watching("Plain", _VERSION | {"version": version}),
            _watching("Pattern", {}),
            custom("Custom", {"cause": "@triggerBody().event.data.order"}),
            *(_watching(name, _GROUP) for name in ("Batch", "Marker", "Named", "Counted", "Incomplete")),
            *(_watching(name, _FILE) for name in (*LANES, "Limited", "Failing", "Silent")),
            *(
                _watching(name, _FILE, pipelines=[name])
                for name in ("Long", "Hanging", "Neighbour", "Expiring")
            ),
            *(_watching(added(number), _FILE) for number in range(version + 1)),
            *self._clocks(),
        ]
        toml = _SETTINGS.format(
            lease=LEASE,
            quiet=0.5 if version % 2 else 0.3,
            max_files=MAX_FILES,
            set_files=list(SET_FILES),
            set_count=SET_COUNT,
            max_running=MAX_RUNNING,
            shared_concurrency=SHARED_CONCURRENCY,
        )
        if self.connection_string:
            scope = f"{GROUP}/Microsoft.Storage/storageAccounts/{ACCOUNT}"
            documents.append(_watching("Stored", _FILE, scope=scope))
            toml += _STORAGE.format(
                account=ACCOUNT, connection_string=self.connection_string, sweep_seconds=self.sweep_seconds
            )
        if self.has_new_options(version):
            documents.append(_watching("Flaky", _FILE, pipelines=["Function"]))
            documents += (_watching(name, _FILE, pipelines=[name]) for name in ("Function", "Factory"))
            toml += _NEW_OPTIONS.format(factory_url=self.factory_url, retries=RETRIES)
        if self.queue_connection_string and self.has_new_options(version):
            documents.append(_watching("Queued", _FILE))
            toml += _SOURCE.format(connection_string=self.queue_connection_string, queue=QUEUE)
        Site(root).define(*documents, toml=toml)
        shutil.copy(function.__file__, root)

    def _clocks(self):
        minutes = {"frequency": "Minute", "startTime": _spelt(self.first_window), "maxConcurrency": 3}
        on_itself = {"type": "SelfDependencyTumblingWindowTriggerReference", "offset": "-00:01:00"}
        on_parent = {
            "type": "TumblingWindowTriggerDependencyReference",
            "referenceTrigger": {"referenceName": "Parent", "type": "TriggerReference"},
        }
        yield tumbling("Parent", _WINDOW, dependsOn=[on_itself], **minutes)
        yield tumbling("Child", _WINDOW, dependsOn=[on_parent], **minutes)
        seconds = {"frequency": "Second", "interval": 1, "startTime": _spelt(self.began)}
        for workflow, kind in (("Ticks", "Recurrence"), ("Slices", "SlidingWindow")):
            definition = {"triggers": {"Clock": {"type": kind, "recurrence": seconds}}}
            yield {"name": workflow, "properties": {"definition": definition}}

    def due(self, ready, cutoff):
        """Each clock trigger's causes up to the cutoff. The recurrence owes none from before `ready`."""
        minutes = list(_steps(self.first_window, cutoff - MINUTE, MINUTE))
        return {
            "Parent": minutes,
            "Child": minutes,
            SLIDING: list(_steps(self.began - SECOND, cutoff - SECOND, SECOND)),
            RECURRENCE: list(_steps(ready + SECOND, cutoff, SECOND)),
        }


def added(version):
    return f"Added{version}"


def this_second():
    return datetime.now(UTC).replace(microsecond=0)


def _watching(name, parameters, **overrides):
    return blob(name, parameters, blobPathBeginsWith=f"/landing/blobs/{name}/", **overrides)


def _spelt(moment):
    return moment.strftime("%Y-%m-%dT%H:%M:%SZ")


def _steps(first, last, step):
    return (first + index * step for index in range((last - first) // step + 1))

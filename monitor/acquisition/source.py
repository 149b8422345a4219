"""The interface of a source: a worker that submits samples, conditions or commands to the commit loop."""

from collections.abc import Callable, Collection, Mapping, MutableMapping, Sequence
from typing import NamedTuple, Protocol

from monitor.config.site import Config
from monitor.domain.events import Input
from monitor.domain.samples import PartialSample
from monitor.storage.records import Reject
from monitor.storage.status_cache import StatusCache
from monitor.transport.worker import Worker

type SourceItem = Input | PartialSample | Reject


class Sink(Protocol):
    """The commit loop, as a source uses it from its own thread."""

    write_error: str | None  # set while the state database cannot be written

    def submit_items(self, items: Sequence[SourceItem], on_commit: Callable[[], None] | None = None) -> None:
        """Queue `items`. `on_commit` is called once they are durable: acknowledge them to their sender only then."""


class SourceContext(NamedTuple):
    """The argument of every source factory."""

    config: Config
    status_cache: StatusCache  # its `clock` dates what the source submits
    sink: Sink
    known_assets: Collection[str]  # every transformer that this site has had, including removed ones
    metadata: MutableMapping[str, bytes]  # persistent; what the factory writes is committed before `run` starts


class Source(Worker, Protocol):
    """A Worker with two optional methods."""

    def get_condition_names(self) -> Mapping[str, Collection[str]]:
        """Return, by asset, the names of the Conditions that this source reports under its configuration."""
        return {}

    def get_poll_counters(self) -> Mapping[str, Mapping[str, int]]:
        """Return `polls` and `poll_failures` by asset. Called from other threads."""
        return {}

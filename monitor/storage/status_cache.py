"""The current status of every asset, shared with the threads that display or publish it."""

import threading
from collections.abc import Callable, Iterable, Mapping

from monitor.domain.events import DAEMON_ASSET, AssetStatus, sort_by_risk
from monitor.domain.health import Health


class ChangeSubscription:
    """The assets that have changed since one consumer last popped them. Thread-safe."""

    def __init__(self, on_change: Callable[[], None]) -> None:
        self._on_change = on_change
        self._lock = threading.Lock()
        # Dicts serve as ordered sets, so that no asset is starved.
        self._urgent_assets: dict[str, None] = {}
        self._routine_assets: dict[str, None] = {}

    def add_changed_assets(self, assets: Iterable[str], urgent_assets: Iterable[str]) -> None:
        with self._lock:
            self._routine_assets.update(dict.fromkeys(assets))
            self._urgent_assets.update(dict.fromkeys(urgent_assets))
        self._on_change()

    def pop_changed_assets(self, max_routine_count: int | None = None) -> list[str]:
        """Return every asset that had an alarm event, then up to `max_routine_count` of the other changed ones."""
        with self._lock:
            assets = list(self._urgent_assets | dict.fromkeys(list(self._routine_assets)[:max_routine_count]))
            self._urgent_assets.clear()
            for asset in assets:
                self._routine_assets.pop(asset, None)
        return assets

    def __bool__(self) -> bool:
        return bool(self._routine_assets or self._urgent_assets)


class StatusCache:
    """Only the commit loop writes. A status is immutable, so readers need no lock."""

    def __init__(self, site: str, clock: Callable[[], float], get_health: Callable[[], Health]) -> None:
        self.site = site
        self.clock = clock
        self.get_health = get_health
        self.statuses: dict[str, AssetStatus] = {}  # includes DAEMON_ASSET; the keys are fixed once the daemon runs
        self.subscription_ready_events: list[threading.Event] = []  # one per MQTT source, set while it is subscribed
        self._subscriptions: list[ChangeSubscription] = []

    def subscribe_to_changes(self, on_change: Callable[[], None] = lambda: None) -> ChangeSubscription:
        """Return a new subscription. `on_change` is called on the commit loop's thread after each update."""
        self._subscriptions.append(subscription := ChangeSubscription(on_change))
        return subscription

    def update_statuses(self, statuses: Mapping[str, AssetStatus], urgent_assets: Iterable[str] = ()) -> None:
        """Store `statuses`, and notify the subscriptions. `urgent_assets` are those that had an alarm event."""
        self.statuses.update(statuses)
        for subscription in self._subscriptions:
            subscription.add_changed_assets(statuses, urgent_assets)

    def get_ranked_statuses(self) -> list[AssetStatus]:
        """Return the transformers' statuses, highest risk first."""
        return sort_by_risk(status for status in self.statuses.values() if status.asset != DAEMON_ASSET)

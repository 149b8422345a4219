"""Assigns each MQTT reading to its transformer."""

from collections import defaultdict
from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

from paho.mqtt.matcher import MQTTMatcher

from monitor.acquisition.mqtt.payloads import PayloadDecoder, PayloadError, get_by_path, parse_json, reject_message
from monitor.config.site import Config
from monitor.domain.samples import PartialSample, Sample
from monitor.storage.records import Reject
from monitor.transport.mqtt_connection import ReceivedMessage, build_site_topic

_TOPIC_CACHE_SIZE = 2048
_SITE_TOPIC_SUFFIXES = ("/state", "/alert", "/status", "/command")

type _DecodersByAsset = dict[str, PayloadDecoder]


class _TopicMatch(NamedTuple):
    decoder_groups: list[_DecodersByAsset]  # one per filter that matches the topic
    named_assets: set[str]  # the transformers whose name is a level of the topic


class SampleRouter:
    """Converts the messages on the transformers' topics to samples."""

    role = "in"  # part of the client id and the condition name
    is_persistent = True
    needs_retain_flag = False  # a live reading is valid even if it was published as retained

    def __init__(self, config: Config, previous_assets: Iterable[str] = ()) -> None:
        """`previous_assets` may name removed transformers, whose readings must not be assigned to another."""
        decoders_by_filter: dict[str, _DecodersByAsset] = defaultdict(dict)
        for asset, source in config.mqtt_sources.items():
            decoders_by_filter[source.topic][asset] = PayloadDecoder(asset, source)
        self.topic_filters = list(decoders_by_filter)
        self._filter_matcher = MQTTMatcher()  # type: ignore[no-untyped-call]
        for topic_filter, decoders in decoders_by_filter.items():
            self._filter_matcher[topic_filter] = decoders
        self._asset_names = {*previous_assets, *config.transformers_by_name}
        self._site_prefix = build_site_topic(config.site) + "/"
        self._match_topic_cached = lru_cache(maxsize=_TOPIC_CACHE_SIZE)(self._match_topic)
        # Most topics belong to exactly one transformer, and need no matching.
        self._exclusive_decoders = {
            topic: decoder
            for topic, decoders in decoders_by_filter.items()
            for decoder in decoders.values()
            if len(decoders) == 1 and not decoder.source.match and not {"+", "#"} & set(topic)
        }

    def route_message(self, message: ReceivedMessage, now_s: float) -> Sample | PartialSample | Reject | None:
        """Return the reading in `message`, received at `now_s`; a Reject if it is invalid; None to ignore it."""
        topic, payload = message.topic, message.payload
        if message.retain or not payload:  # a stored retained message, or its deletion
            return None
        if topic.startswith(self._site_prefix) and topic.endswith(_SITE_TOPIC_SUFFIXES):
            return None  # a broad wildcard also matches the daemon's own topics
        decoder = None
        try:
            decoder = self._exclusive_decoders.get(topic) or self._select_decoder(topic, payload)
            return decoder.decode_payload(topic, payload, now_s)
        except PayloadError as error:
            return reject_message(decoder.asset if decoder else "", message, error, now_s)

    def _match_topic(self, topic: str) -> _TopicMatch:
        decoder_groups = list(self._filter_matcher.iter_match(topic))  # type: ignore[no-untyped-call]
        return _TopicMatch(decoder_groups, self._asset_names.intersection(topic.split("/")))

    def _select_decoder(self, topic: str, payload: bytes) -> PayloadDecoder:
        """Return the decoder of the one transformer that the message belongs to. Raises PayloadError if ambiguous."""
        decoder_groups, named_assets = self._match_topic_cached(topic)
        document = parse_json(payload) if payload.lstrip().startswith(b"{") else None
        if isinstance(payload_asset := get_by_path(document, "asset"), str):
            named_assets = named_assets | {payload_asset}
        if len(named_assets) == 1:
            [asset] = named_assets
            named_decoder = next((group[asset] for group in decoder_groups if asset in group), None)
            if named_decoder and not named_decoder.source.match:
                return named_decoder

        decoders = [*group.values() for group in decoder_groups]
        candidates = [decoder for decoder in decoders if _is_match(decoder, document)]
        if not candidates and not named_assets:
            candidates = [decoder for decoder in decoders if not decoder.source.match]
        if len(candidates) != 1:
            raise PayloadError(
                f"the message matches {len(candidates)} transformers instead of one; check their `topic` and `match`"
            )
        return candidates[0]


def _is_match(decoder: PayloadDecoder, document: object) -> bool:
    """Return whether the source of `decoder` has a `match` table, and `document` has all its values."""
    expected_values = decoder.source.match
    return bool(expected_values) and all(
        str(get_by_path(document, path)) == str(value) for path, value in expected_values.items()
    )

"""The threshold of the link alarm."""

import random

from monitor.acquisition.modbus.link_health import LinkHealth

MINUTES_PER_YEAR = 525_600


def test_a_year_of_minute_polls_at_40_percent_loss_raises_the_link_alarm_at_most_twice():
    link_health, rng, outage_count = LinkHealth(), random.Random(1), 0
    for _ in range(MINUTES_PER_YEAR):
        if rng.random() < 0.4:
            link_health.record_failure()
        else:
            outage_count += link_health.is_down
            link_health.record_success()
    assert outage_count <= 2
    for _ in range(40):
        link_health.record_failure()
    assert link_health.is_down

from tests.daemon.chaos import compare_with_control


def test_kills_and_outages_lose_no_reading_and_change_no_alarm(tmp_path):
    outcome = compare_with_control(tmp_path, reading_count=4000, kill_count=12, seed=3)
    assert (outcome["lost"], outcome["same_events"]) == (0, True)
    assert outcome["events"] >= 7

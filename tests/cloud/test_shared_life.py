from hypothesis import HealthCheck, Phase, settings
from hypothesis.stateful import run_state_machine_as_test

from editing.life_shared import SharedLife


def test_no_row_is_lost_when_a_second_writer_shares_the_dataset(bucket, relay):
    brief = settings(
        max_examples=4, stateful_step_count=10, phases=[Phase.generate], suppress_health_check=[*HealthCheck]
    )
    run_state_machine_as_test(type("Life", (SharedLife,), {"bucket": bucket, "relay": relay}), settings=brief)
    assert SharedLife.outcomes == {"copied", "refused"}

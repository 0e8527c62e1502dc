import pytest
from tests.campaign.site import run_campaign


@pytest.mark.filterwarnings("ignore")
def test_a_short_campaign_of_every_fault_loses_doubles_and_jams_nothing(tmp_path):
    figures = run_campaign(tmp_path, photographs=85, kills=5)
    assert figures["breaches"] == []
    assert figures["photographs"] == 85
    assert figures["answers"].keys() == {"0000", "A700", "none"}
    assert figures["logged"].keys() >= {"worker lost", "receiver lost", "refused", "pending"}

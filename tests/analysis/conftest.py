import pytest
from analysis.oracles import frame_of


@pytest.fixture
def colours(reference):
    return frame_of(reference("published_colours")["input"])


@pytest.fixture
def hair_eye(reference):
    return frame_of(reference("ca_haireye")["input"])

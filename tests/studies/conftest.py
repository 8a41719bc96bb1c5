import pytest
import yaml
from helpers import SMALL


@pytest.fixture(scope="module")
def write_study(tmp_path_factory):
    """Writes a study of a small Battle, or of whatever `settings` make of it."""

    def write(study, settings=SMALL | {"game": "battle", "games": 8}):
        file = tmp_path_factory.mktemp("study") / "small.yaml"
        file.write_text(yaml.safe_dump(settings | {"study": study}))
        return file

    return write

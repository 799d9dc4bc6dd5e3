import pytest

from worktop.models.errors import WorktopError
from worktop.service.config import load_config


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ('name = "küche"'.encode(), "name: use 1 to 32 of the letters a to z"),
        ('name = "home"'.encode("utf-16"), "save it as UTF-8"),
        (b"\nname = home", "not TOML: .*line 2"),
        (b"a = " + b"[" * 5000, "recursion"),
        (b"#" * 70_000, "64 KiB"),
    ],
    ids=range(5),
)
def test_a_bad_file_is_explained(tmp_path, content, cause):
    (tmp_path / "worktop.toml").write_bytes(content)
    with pytest.raises(WorktopError, match=rf"worktop\.toml: .*{cause}"):
        load_config(tmp_path / "worktop.toml")


def test_a_list_of_one_needs_no_brackets(tmp_path):
    (tmp_path / "worktop.toml").write_text('recipes.offered = "tea.toml"\nresults.client_keys = "a.public"')
    config = load_config(tmp_path / "worktop.toml")
    assert (config.recipes.offered, config.results.client_keys) == (("tea.toml",), (tmp_path / "a.public",))

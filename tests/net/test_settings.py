import msgspec
import pytest

from powsmith.net.settings import checked, from_environment, from_file, from_flags
from powsmith.text import byte_count


class Settings(msgspec.Struct, frozen=True, rename="kebab"):
    listen_address: tuple[str, ...] = ()
    max_queue: int = 1
    memory: int = 0
    version_rolling: bool = True


@pytest.fixture
def loaded(tmp_path):
    def loaded(text="", environment=None, **flags):
        (tmp_path / "a.toml").write_text(text, "utf-8")
        readers = {"memory": byte_count}
        values = from_file(Settings, tmp_path / "a.toml", readers)
        values |= from_environment(Settings, environment or {}, "APP_", readers)
        return checked(Settings, values | from_flags(Settings, flags, readers))

    return loaded


def test_flags_beat_the_environment_which_beats_the_file(loaded):
    text, environment = "Max_Queue = 2", {"APP_MAX_QUEUE": "3", "APP_PORT": "tcp://platform"}
    assert loaded(text, {"APP_MAX_QUEUE": ""}, max_queue=None).max_queue == 2
    assert loaded(text, environment).max_queue == 3
    assert loaded(text, environment, max_queue=0).max_queue == 0


def test_an_option_that_repeats(loaded):
    assert loaded('listen-address = "a"', listen_address=()).listen_address == ("a",)
    assert loaded("", {"APP_LISTEN_ADDRESS": "a, b"}).listen_address == ("a", "b")


@pytest.mark.parametrize("text", ["a,b\r", '"a,b"', " 'a,b'\r", "\ufeffa,b\n  "])
def test_a_variable_as_files_of_them_leave_it(loaded, text):
    assert loaded("", {"APP_LISTEN_ADDRESS": text}).listen_address == ("a", "b")


def test_a_switch_in_either_spelling(loaded):
    assert not loaded("no-version-rolling = true").version_rolling
    assert not loaded("", {"APP_NO_VERSION_ROLLING": "1"}).version_rolling
    assert not loaded("version-rolling = true", version_rolling=False).version_rolling
    assert loaded("no-version-rolling = false").version_rolling


def test_values_as_people_write_them(loaded):
    assert loaded('memory = "1K"').memory == loaded("memory = 1024").memory == loaded(memory="1k").memory


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"text": "max-qeue = 1"}, "a.toml: there is no option `max-qeue`; did you mean `max-queue`?"),
        ({"text": "listen = 1"}, "did you mean `listen-address`?"),
        ({"text": "colour = 1"}, "there is no option `colour`"),
        ({"text": ' {"max-queue": 1}'}, 'JSON, not TOML: write one option a line, as name = "value"'),
        ({"text": "no-version-rolling = 7"}, "no-version-rolling: Expected `bool`, got `int`"),
        ({"environment": {"APP_MAX_QUEUE": "many"}}, "APP_MAX_QUEUE: Expected `int`, got `str`"),
        ({"text": "memory = 1K"}, 'write one option a line, as name = "value"'),
        ({"text": "memory =\xa01"}, "it has a no-break space, as word processors and web pages write"),
        ({"text": "memory = \u201c1K\u201d"}, "quotation mark, as word processors and web pages write"),
        ({"text": r'memory = "C:\Users"'}, "a path with backslashes goes in 'single quotes'"),
        ({"memory": "lots"}, "--memory: 'lots' is not a size such as 512M or 8G"),
    ],
)
def test_a_mistake_is_named_with_its_place(loaded, given, message):
    with pytest.raises(ValueError) as refusal:
        loaded(**given)
    assert str(refusal.value).endswith(message)

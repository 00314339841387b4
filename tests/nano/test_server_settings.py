"""Flags, the environment and the TOML file."""

import msgspec
import pytest

from powsmith.nano.server.settings import Settings, load
from tests.cli.test_habits import COMMANDS
from tests.nano.facts import ROOT_A, WORK_A
from tests.nano.serving import serving


@pytest.fixture
def config(tmp_path):
    def write(text):
        (tmp_path / "server.toml").write_text(text)
        return tmp_path / "server.toml"

    return write


def test_every_flag_is_a_setting():
    flags = {parameter.name for parameter in COMMANDS["nano", "serve"].params}
    assert flags ^ {field.name for field in msgspec.structs.fields(Settings)} == {
        "config",
        "version",
        "token",
    }


def test_a_flag_overrides_a_variable_which_overrides_the_file(config):
    file = config('max-queue = 1\ncache_size = 1\ntimeout = "2m"\nquiet = true\nno-persist = true')
    environment = {"POWSMITH_NANO_MAX_QUEUE": "2", "POWSMITH_NANO_CACHE_SIZE": "2"}
    environment["POWSMITH_NANO_ALLOW_ORIGIN"] = "https://a.example, null"
    assert load({"max_queue": 3, "quiet": False, "timeout": None}, environment, file) == Settings(
        max_queue=3, cache_size=2, timeout=120, persist=False, allow_origin=("https://a.example", "null")
    )


def test_devices_are_replaced_whichever_way_they_are_named(config):
    file = config('gpu = ["0:1", "2:0:1048576"]\ncpu-threads = 4')
    assert load({}, {}, file).device == ("opencl:0.1", "opencl:2.0", "cpu")
    assert load({"threads": 2}, {}, file).threads == 2
    assert load({"device": ["cuda"]}, {}, file).device == ("cuda",)
    assert load({"cpu_threads": 1}, {"POWSMITH_NANO_DEVICE": "cuda"}, None).device == ("cpu",)


def test_the_token_is_replaced_whichever_way_it_is_given(config, tmp_path):
    (tmp_path / "token").write_text("from-file\n")
    file, variable = config('token-file = "token"'), {"POWSMITH_NANO_TOKEN": "from-variable"}
    assert load({}, {}, file).read_token() == "from-file"
    assert load({}, variable, file).read_token() == "from-variable"
    assert load({"token_file": str(tmp_path / "token")}, variable, None).read_token() == "from-file"


def test_a_windows_path_that_toml_has_unescaped_is_refused(config):
    with pytest.raises(ValueError, match="single quotes"):
        load({}, {}, config(r'state-dir = "C:\temp"'))


def test_an_empty_path_opens_nothing_up(config):
    assert load({}, {}, config('state-dir = ""')).state_folder() == Settings().state_folder()
    with pytest.raises(ValueError, match="cannot read the token"):
        load({}, {}, config('token-file = ""')).read_token()


def test_a_typing_error_in_the_file_gets_a_suggestion(config):
    with pytest.raises(ValueError, match=r"server\.toml: .*did you mean `token-file`"):
        load({}, {}, config('tokenfile = "token"'))


def test_a_server_with_no_flags_at_all(config):
    file = config('listen-address = 0\nnetwork = "banano"')
    environment = {"POWSMITH_NANO_CONFIG": str(file), "POWSMITH_NANO_CPU_THREADS": "1"}
    with serving(listen=(), devices=(), env=environment) as server:
        assert server.call("work_validate", hash=ROOT_A, work=WORK_A)[1]["valid_all"] == "1"
        server.await_line("1 thread")

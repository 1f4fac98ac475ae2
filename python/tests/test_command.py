import json
import signal
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

import manyworlds

COMMAND = Path(sysconfig.get_path("scripts"), "manyworlds")


def command(*words, **options):
    return subprocess.run([COMMAND, *words], capture_output=True, text=True, check=False, **options)


def test_the_wheel_installs_the_command():
    assert command("eval", "6 * 7").stdout == "42\n"
    assert command("--version").stdout == f"manyworlds {manyworlds.__version__}\n"
    assert command("eval", "1 / 0").returncode == 1
    wrong = command("eval", "--json")
    assert (wrong.returncode, json.loads(wrong.stdout)["error"]["code"]) == (2, "usage")


def test_its_worker_loads_nothing_from_the_working_directory(tmp_path):
    for name in ["manyworlds", "_native", "signal"]:
        (tmp_path / f"{name}.py").write_text("raise SystemExit(9)")
    assert command("eval", "--home", "home", 'kb::put("a", 1); 5', cwd=tmp_path).stdout == "5\n"
    assert command("eval", "--home", "home", "1 / 0", cwd=tmp_path).returncode == 1
    with manyworlds.Host(tmp_path / "home") as host:
        assert host.main().eval('kb::get("a")') == 1


def test_it_works_in_a_home_that_python_serves(tmp_path):
    with manyworlds.Host(tmp_path) as host:
        assert "home_locked" in command("eval", "--home", tmp_path, "1").stderr
        host.serve()
        assert command("eval", "--home", tmp_path, 'kb::put("a", 1)').returncode == 0
        assert host.main().eval('kb::get("a")') == 1
    manyworlds.Host(tmp_path).close()


@pytest.mark.parametrize("has_home", [False, True])
def test_it_dies_of_ctrl_c(tmp_path, has_home):
    home = ["--home", tmp_path] if has_home else []
    with subprocess.Popen(
        [COMMAND, "eval", *home, 'print("ready"); loop {}'],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    ) as process:
        assert process.stdout.readline() == "ready\n"
        process.send_signal(signal.SIGINT)
        assert "Traceback" not in process.communicate()[1]
        assert process.returncode == -signal.SIGINT


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux confines tools")
def test_tools_are_confined_under_python(tmp_path):
    secret = tmp_path / "secret"
    secret.write_text("hidden")
    config = tmp_path / "config.toml"
    config.write_text(f'[tools.look]\ncommand = "cat a.txt {secret}"\nfiles = "read"')
    script = 'fs::write("a.txt", "shown"); tool::look().stdout'
    assert command("eval", "--config", config, script).stdout == "shown\n"
    assert manyworlds.Host(config=config).main().eval(script) == "shown"

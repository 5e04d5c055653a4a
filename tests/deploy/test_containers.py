"""The containers' own commands, variables and secrets, run as plain processes."""

import shutil
import stat
import subprocess

import pytest
import redis

from tests.deploy.files import DEPLOY, load, pod
from tests.support.api import ok
from tests.support.servers import clean_environment, free_port
from tests.support.stores import connect, program


@pytest.fixture
def secrets(tmp_path):
    subprocess.run([DEPLOY / "make-secrets", tmp_path / "secrets"], check=True)
    return tmp_path / "secrets"


@pytest.fixture
def launch(tmp_path):
    """Run a command through `launch`, laid out as in the image."""
    (tmp_path / "bin").mkdir()
    (tmp_path / "kernels").mkdir()
    (tmp_path / "kernels" / "fold.nbi").write_text("compiled")
    script = shutil.copy(DEPLOY / "image/launch", tmp_path / "bin")
    plain = {k: v for k, v in clean_environment().items() if not k.startswith("NUMBA_")}

    def run(shell_command, **variables):
        env = plain | {"TMPDIR": str(tmp_path)} | variables
        command = [script, "sh", "-c", shell_command]
        return subprocess.run(command, env=env, capture_output=True, text=True)

    return run


def from_compose():
    compose = load("compose.yaml")
    valkey, dogvane = compose["services"]["valkey"], compose["services"]["dogvane"]
    mounted = {
        f"/run/secrets/{name}": compose["secrets"][name]["file"].removeprefix("secrets/")
        for name in valkey["secrets"] + dogvane["secrets"]
    }
    return valkey["command"], dogvane["environment"], mounted


def from_kubernetes():
    valkey, dogvane = pods = pod("StatefulSet", "valkey"), pod("Deployment", "dogvane")
    mounted = {
        f"{one['containers'][0]['volumeMounts'][0]['mountPath']}/{item['path']}": item["key"]
        for one in pods
        for item in one["volumes"][0]["secret"]["items"]
    }
    variables = {one["name"]: one["value"] for one in dogvane["containers"][0]["env"]}
    return valkey["containers"][0]["command"], variables, mounted


@pytest.mark.parametrize("source", [from_compose, from_kubernetes])
def test_the_server_starts_on_a_store_it_finds_safe_and_asks_for_tokens(
    source, secrets, launch, start_server, tmp_path
):
    (_, *flags), variables, mounted = source()
    here = {path: str(secrets / name) for path, name in mounted.items()} | {"/data": str(tmp_path)}
    variables = {name: here.get(value, value) for name, value in variables.items()}
    port = free_port()
    url = launch("printf %s $DOGVANE_REDIS_URL", **variables).stdout
    assert url.endswith("@valkey:6379")
    variables["DOGVANE_REDIS_URL"] = url.replace("valkey:6379", f"127.0.0.1:{port}")

    flags = [*(here.get(flag, flag) for flag in flags), "--bind", "127.0.0.1", "--port", str(port)]
    with subprocess.Popen([program(), *flags], stdout=subprocess.DEVNULL) as valkey:
        try:
            server = start_server(env=variables)
            assert "WARNING" not in server.log

            def post(token):
                headers = {"Authorization": f"Bearer {token}"}
                sample = {"features": [1, 2], "label": 1}
                return server.http.post("/v1/models/m/samples", json=sample, headers=headers)

            ok(post("guess"), 401)
            ok(post((secrets / "read-token").read_text()), 403)
            ok(post((secrets / "token").read_text()), 202)
            with pytest.raises(redis.AuthenticationError):
                connect(host="127.0.0.1", port=port).ping()
            server.stop()
        finally:
            valkey.kill()


def test_secrets_are_random_private_and_kept(secrets):
    made = {path.name: path.read_text() for path in secrets.iterdir()}
    wanted = {one["file"] for one in load("compose.yaml")["secrets"].values()}
    assert {f"secrets/{name}" for name in made} == wanted
    assert len(set(made.values())) == len(made)
    assert min(map(len, made.values())) >= 48
    assert stat.S_IMODE(secrets.stat().st_mode) == 0o700

    (secrets / "redis-url").unlink()
    subprocess.run([DEPLOY / "make-secrets", secrets], check=True)
    assert {path.name: path.read_text() for path in secrets.iterdir()} == made


def test_launch_gives_numba_a_writable_copy_of_the_kernels(launch, tmp_path):
    said = launch("echo $NUMBA_CACHE_DIR $NUMBA_CPU_NAME; cat $NUMBA_CACHE_DIR/fold.nbi").stdout
    directory, cpu, contents = said.split()
    assert (directory, contents) == (str(tmp_path / "dogvane-kernels"), "compiled")
    assert cpu in ("x86-64-v3", "generic")
    assert launch("echo ${NUMBA_CPU_NAME-unset}", NUMBA_CPU_NAME="host").stdout == "unset\n"


def test_launch_says_what_is_wrong_instead_of_starting(launch, tmp_path):
    (empty := tmp_path / "empty").touch()
    for variables, cause in [
        ({"TMPDIR": str(empty)}, "must be writable"),
        ({"DOGVANE_REDIS_URL_FILE": str(empty)}, "is empty"),
        ({"DOGVANE_REDIS_URL_FILE": str(tmp_path / "absent")}, "absent"),
    ]:
        run = launch("echo started", **variables)
        assert (run.stdout, run.returncode != 0) == ("", True)
        assert cause in run.stderr

"""The containers' own commands, variables and secrets, run as plain processes."""

import contextlib
import os
import shutil
import stat
import subprocess
from pathlib import Path

import hiredis
import pytest
import redis

from tests.deploy.files import DEPLOY, load, pod
from tests.support.api import ok
from tests.support.checkout import lacking
from tests.support.servers import clean_environment, free_port
from tests.support.stores import connect, program
from tests.support.waiting import eventually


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
    for source, target, *_ in (volume.split(":") for volume in valkey["volumes"]):
        mounted[target] = DEPLOY / source if source.startswith(".") else "../data"
    return valkey["command"], dogvane["environment"], mounted


def from_kubernetes():
    valkey, dogvane = pods = pod("StatefulSet", "valkey"), pod("Deployment", "dogvane")
    mounted = {
        f"{one['containers'][0]['volumeMounts'][0]['mountPath']}/{item['path']}": item["key"]
        for one in pods
        for item in one["volumes"][0]["secret"]["items"]
    }
    places = {one["name"]: one["mountPath"] for one in valkey["containers"][0]["volumeMounts"]}
    (scripts,) = load("kubernetes/kustomization.yaml")["configMapGenerator"]
    assert {"name": "scripts", "configMap": {"name": scripts["name"]}} in valkey["volumes"]
    mounted |= {f"{places['scripts']}/{f}": DEPLOY / "kubernetes" / f for f in scripts["files"]}
    mounted[places["data"]] = "../data"
    variables = {one["name"]: one["value"] for one in dogvane["containers"][0]["env"]}
    return valkey["containers"][0]["command"], variables, mounted


class Containers:
    """What one deployment runs, with each mounted path replaced by a local one."""

    def __init__(self, source, secrets):
        command, variables, mounted = source()
        self.data, self.port = secrets.with_name("data"), free_port()
        self.data.mkdir()
        here = {path: str(secrets / name) for path, name in mounted.items()}
        self.variables = {name: here.get(value, value) for name, value in variables.items()}
        self._command = [here.get(word, word) for word in command]
        self._command += ["--bind", "127.0.0.1", "--port", str(self.port)]
        self._password = (secrets / "valkey.conf").read_text().split()[1]
        tools = Path(program()).parent
        if not (tools / "valkey-check-aof").exists():
            lacking("Valkey, which the containers run")
        self._env = os.environ | {"PATH": f"{tools}:{os.environ['PATH']}"}

    @contextlib.contextmanager
    def valkey(self):
        """A connection to the store, which is killed afterwards."""
        store = connect(host="127.0.0.1", port=self.port, password=self._password)
        pipes = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE, "text": True}
        with subprocess.Popen(self._command, env=self._env, **pipes) as process:

            def answers():
                if process.poll() is not None:
                    raise ChildProcessError(process.stderr.read())
                with contextlib.suppress(redis.RedisError):
                    return store.ping()

            try:
                eventually(answers)
                yield store
            finally:
                process.kill()

    def written(self, tail):
        """Acknowledge a write before a rewrite of the log and one after it. Then add `tail`."""
        with self.valkey() as store:
            store.rpush("values", "first")
            store.bgrewriteaof()
            eventually(lambda: list(self.data.glob("*/*.2.base.rdb")))
            eventually(lambda: not store.info()["aof_rewrite_in_progress"])
            store.pipeline().rpush("values", "second").incr("count").execute()
        (log,) = self.data.glob("*/*.2.incr.aof")
        log.write_bytes(log.read_bytes() + tail)
        return log


@pytest.fixture(params=[from_compose, from_kubernetes])
def containers(request, secrets):
    return Containers(request.param, secrets)


def transaction(value):
    commands = [("MULTI",), ("RPUSH", "values", value), ("INCR", "count"), ("EXEC",)]
    return b"".join(map(hiredis.pack_command, commands))


def test_the_server_starts_on_a_store_it_finds_safe_and_asks_for_tokens(
    containers, secrets, launch, start_server
):
    url = launch("printf %s $DOGVANE_REDIS_URL", **containers.variables).stdout
    assert url.endswith("@valkey:6379")
    url = url.replace("valkey:6379", f"127.0.0.1:{containers.port}")
    with containers.valkey():
        server = start_server(env=containers.variables | {"DOGVANE_REDIS_URL": url})
        assert "WARNING" not in server.log

        def post(token):
            headers = {"Authorization": f"Bearer {token}"}
            sample = {"features": [1, 2], "label": 1}
            return server.http.post("/v1/models/m/samples", json=sample, headers=headers)

        ok(post("guess"), 401)
        ok(post((secrets / "read-token").read_text()), 403)
        ok(post((secrets / "token").read_text()), 202)
        with pytest.raises(redis.AuthenticationError):
            connect(host="127.0.0.1", port=containers.port).ping()
        server.stop()


TORN = {
    "zeros": bytes(4096),
    "stray": bytes(4096) + b"\x9f stray",
    "in-a-header": transaction("torn")[:2],
    "no-exec": transaction("torn")[:-14],
    "half-an-exec": transaction("torn")[:-4],
    "in-a-value": transaction("x" * 5000)[:1000] + bytes(8192),
    "hole": transaction("torn")[:40] + bytes(4096) + transaction("later"),
}


@pytest.mark.slow
@pytest.mark.parametrize("tail", TORN.values(), ids=TORN)
def test_the_store_comes_back_by_itself_after_a_torn_write(containers, tail):
    containers.written(tail)
    with containers.valkey() as store:
        store.pipeline().rpush("values", "third").execute()
    with containers.valkey() as store:
        assert store.lrange("values", 0, -1) == [b"first", b"second", b"third"]
    assert [copy.read_bytes() for copy in containers.data.glob("torn-*")] == [tail]


@pytest.mark.slow
def test_damage_before_whole_writes_is_named_and_left_alone(containers):
    log = containers.written(b"?" + transaction("spoiled")[1:] + transaction("acknowledged"))
    before = log.read_bytes()
    with pytest.raises(ChildProcessError, match="is damaged"), containers.valkey():
        pass
    assert log.read_bytes() == before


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

"""A server's configuration. Each field of `Config` is a flag of `dogvane serve`."""

import ipaddress
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

import platformdirs

from dogvane.errors import InvalidInput
from dogvane.samples.limits import MOST_CLASSES, Limits

MIB = 1 << 20
T = TypeVar("T")


def flag(default: T, text: str, **more: int) -> T:
    """Declare a field, with its flag's help. `more` may give `least`, `most` and `secret`."""
    return field(default=default, metadata={"help": text, **more}, repr="secret" not in more)


@dataclass(frozen=True, kw_only=True)
class Config:
    """The parameters of a server, as `dogvane serve --help` describes them.

    The flag of a boolean that is true by default turns it off: `download` has `--no-download`.
    Raises `InvalidInput` for values that cannot work together.
    """

    host: str = flag("127.0.0.1", "The address to listen on.")
    port: int = flag(8421, "The port to listen on; 0 takes a free one.", least=0, most=65535)
    data_dir: Path = flag(
        platformdirs.user_data_path("dogvane"), "Where the private Valkey keeps its data."
    )
    redis_url: str | None = flag(
        None,
        "Use this Redis instead of a private Valkey: redis://, rediss://, unix://,"
        " redis+sentinel:// or redis+cluster://.",
        secret=True,
    )
    redis_port: int | None = flag(
        None, "Let the private Valkey listen on this loopback port too.", most=65535
    )
    download: bool = flag(True, "Do not install Valkey if no server is on PATH.")
    accept_loss: bool = flag(
        False, "Use a Redis even if its settings let it lose samples that it has acknowledged."
    )
    min_replicas: int | None = flag(
        None,
        "How many Redis replicas a write must reach. By default, all that are in sync.",
        least=0,
    )
    redis_timeout_seconds: float = flag(3.0, "How long Redis may take to answer.")
    redis_wait_seconds: float = flag(15.0, "How long to wait for Redis at start.")
    lease_seconds: float = flag(2.5, "How long an unresponsive replica keeps its models.")
    checkpoint_seconds: float = flag(5.0, "Checkpoint a changed model at least this often.")
    checkpoint_bytes: int = flag(32 * MIB, "Checkpoint after learning this many bytes.")
    auto_create: bool = flag(True, "Do not let samples for an unknown name create a model.")

    token: tuple[str, ...] = flag((), "A read-write bearer token. May be repeated.", secret=True)
    read_token: tuple[str, ...] = flag((), "A read-only token. May be repeated.", secret=True)
    token_file: Path | None = flag(None, "A file of read-write tokens, one a line.")
    read_token_file: Path | None = flag(None, "A file of read-only tokens, one a line.")
    auth: bool = flag(True, "Listen beyond loopback even without a token.")
    tls_cert: Path | None = flag(None, "Serve HTTPS with this certificate chain (PEM).")
    tls_key: Path | None = flag(None, "The certificate's key, unless it is in the same file.")
    allow_origin: tuple[str, ...] = flag((), "Allow web pages of this origin. May be repeated.")
    allow_host: tuple[str, ...] = flag(
        (), "A public host name under which a server without tokens answers. May be repeated."
    )

    max_body_bytes: int = flag(16 * MIB, "The largest body, after decompression.")
    max_import_bytes: int = flag(
        0, "The largest export to import. By default, any that fits the other limits."
    )
    max_upload_bytes: int = flag(512 * MIB, "The total size of the bodies being handled at once.")
    upload_timeout_seconds: float = flag(30.0, "How long a body may take to arrive.")
    idle_timeout_seconds: float = flag(120.0, "How long a connection may go without a request.")
    max_features: int = flag(
        Limits().max_features,
        "Features with their own weights in a new model; the rest are hashed.",
        most=1 << 24,
    )
    max_classes: int = flag(
        Limits().max_classes, "Classes in a new model.", least=2, most=MOST_CLASSES
    )
    max_model_bytes: int = flag(
        Limits().max_bytes, "The size at which a new model stops growing.", least=MIB
    )
    max_models: int = flag(10_000, "Models in the store.")
    max_metric_models: int = flag(
        500, "Models with Prometheus series of their own; the rest are summed as _other.", least=0
    )
    max_subscribers: int = flag(10_000, "Open event streams on this replica.")
    max_backlog_bytes: int = flag(
        256 * MIB, "The space for a model's samples that are not yet learned."
    )
    max_pending_bytes: int = flag(
        256 * MIB, "The space for a model's cases. The oldest closed ones leave first."
    )
    max_labels: int = flag(100_000, "Labels in one request.")
    max_keys: int = flag(100_000, "Idempotency keys that a model remembers. The oldest go first.")
    max_entities: int = flag(
        10_000_000, "Values of one entity feature that have a history. The stalest go first."
    )
    max_snapshots: int = flag(20, "Snapshots of a model, and as many scheduled ones.")

    def __post_init__(self) -> None:
        if not self.max_import_bytes:
            # Base64 adds a third to arrays that do not compress, and small ones are spelled out.
            # A backup has the model and its base, its cases, and the samples that a pause kept.
            stored = 2 * self.max_model_bytes + self.max_pending_bytes + self.max_backlog_bytes
            object.__setattr__(self, "max_import_bytes", stored * 3 // 2 + 16 * MIB)
        if self.redis_url is not None and self.redis_port is not None:
            raise InvalidInput(
                "--redis-port is for the private Valkey; it cannot go with --redis-url"
            )
        if self.redis_url is None and self.min_replicas:
            raise InvalidInput(
                "--min-replicas needs --redis-url: the private Valkey has no replicas"
            )
        if self.tls_key and not self.tls_cert:
            raise InvalidInput("--tls-key needs --tls-cert")
        for name, value in vars(self).items():
            if value != value:
                raise InvalidInput(f"--{name.replace('_', '-')} must be a number")
        for origin in self.allow_origin:
            if not re.fullmatch(r"\*|null|[\w+.-]+://[^/*\s]+/?", origin):
                raise InvalidInput(
                    f"--allow-origin takes * or a site such as https://app.example, not {origin!r}"
                )
        for name in self.allow_host:
            if not re.fullmatch(r"\*|[\w.-]+(:\d+)?", name):
                raise InvalidInput(
                    f"--allow-host takes * or a name such as learn.example, not {name!r}"
                )
        guarded = self.token or self.read_token or self.token_file or self.read_token_file
        if self.auth and not guarded and not _is_loopback(self.host):
            raise InvalidInput(
                f"listening on {self.host or 'every address'} would let anyone change the models;"
                " give --token or --token-file, or --no-auth if that is what you want"
            )

    @property
    def limits(self) -> Limits:
        return Limits(self.max_features, self.max_classes, self.max_model_bytes)


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"

"""Where the tracking store is, and how to say so without giving credentials away."""

import getpass
import os
import re
import shlex
import shutil
import sys
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import unquote

ROOT = Path(__file__).parents[2]  # the folder that holds our packages
URI_VARIABLE = "MLFLOW_TRACKING_URI"
_SQLITE = "sqlite:///"
_SECRET_VARIABLES = ("MLFLOW_TRACKING_PASSWORD", "MLFLOW_TRACKING_TOKEN")


@dataclass(frozen=True)
class Address:
    uri: str = field(repr=False)

    @classmethod
    def of(cls, uri: str | None) -> "Address":
        """The given store, else the environment's, else `mlflow.db` in the working directory."""
        # Left to choose, MLflow would take an old mlruns/ folder, and then refuse it.
        address = cls((uri or os.environ.get(URI_VARIABLE, "")).strip() or _SQLITE + "mlflow.db")
        return cls(sqlite_uri(address.database.resolve())) if address.database else address

    @property
    def database(self) -> Path | None:
        """The file, if the store is SQLite."""
        if not self.uri.startswith(_SQLITE):
            return None
        return Path(unquote(self.uri.removeprefix(_SQLITE).partition("?")[0])).expanduser()

    @property
    def artifacts(self) -> Path | None:
        """The folder for a SQLite store's files. It is also the UI's own default."""
        return self.database.with_name("mlartifacts") if self.database else None

    @property
    def is_server(self) -> bool:
        return self.uri.lower().startswith(("http://", "https://"))

    @property
    def shown(self) -> str:
        if self.database:
            return str(self.database)
        # Up to the last @, since a password may hold any character.
        return re.sub(r"^(\w[\w+]*://)?.*@", r"\1", self.uri, flags=re.DOTALL).partition("?")[0]

    @property
    def ui_url(self) -> str:
        """For a store that has answered, whose URI is therefore well formed."""
        if not self.is_server:
            return "http://127.0.0.1:5000"
        return re.sub(r"://[^/]*@", "://", self.uri, count=1).partition("?")[0].rstrip("/")

    def ui_command(self, serves_artifacts: bool) -> str:
        store = quoted(self.uri) if self.database else f'"${URI_VARIABLE}"'
        if serves_artifacts and self.artifacts:
            store += f" --artifacts-destination {quoted(self.artifacts)}"
        private = "" if os.name == "nt" else "MLFLOW_DISABLE_TELEMETRY=true "
        return f"{private}{program('mlflow')} ui --backend-store-uri {store}"

    def without_secrets(self, text: str) -> str:
        """A library's message, which may quote the URI or any piece of it."""
        secrets = [os.environ.get(variable, "") for variable in _SECRET_VARIABLES]
        if not self.database:
            login, _, place = self.uri.split("://", 1)[-1].rpartition("@")
            secrets += [login, *re.split("[:/?#@]", login), *re.findall("=([^&]*)", place)]
        spellings = {spelling for secret in secrets for spelling in (secret, unquote(secret))}
        for secret in sorted(filter(None, spellings), key=len, reverse=True):
            # As whole words, or a user called "a" would blot out half of the message.
            pattern = re.escape(secret) if len(secret) > 5 else rf"(?<!\w){re.escape(secret)}(?!\w)"
            text = re.sub(pattern, "***", text, flags=re.IGNORECASE)
        return text


def sqlite_uri(path: Path) -> str:
    return _SQLITE + path.as_posix().replace("%", "%25").replace("?", "%3F")


def quoted(word: str | Path) -> str:
    return f'"{word}"' if os.name == "nt" else shlex.quote(str(word))


def log_command(folder: Path | str, experiment: str, log_texts: bool | None) -> str:
    command = f"{program('sweeps.log')} {quoted(folder)} --experiment={quoted(experiment)}"
    if log_texts is not None:
        command += f" --log-texts={str(log_texts).lower()}"
    clone_elsewhere = (ROOT / "sweep.py").exists() and Path.cwd() != ROOT and os.name != "nt"
    return f"PYTHONPATH={quoted(ROOT)} {command}" if clone_elsewhere else command


def program(module: str) -> str:
    """How to start a module of this environment, whether or not that is activated."""
    active = shutil.which("python") == sys.executable
    return f"{'python' if active else quoted(sys.executable)} -m {module}"


def user() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # a container's user may have no name
        return "unknown"

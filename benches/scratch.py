"""A throw-away machine for benchmarks. The binary is $ASCENDER, or else the release build."""
import json
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

BINARY = Path(os.environ.get("ASCENDER", Path(__file__).parent.parent / "target/release/ascender")).resolve()


class Scratch:
    """A HOME, a PATH of named tools so that no agent is ever found, and a repository of `files` if there are any."""

    def __init__(self, files=None, tools=()):
        self.base = Path(tempfile.mkdtemp(prefix="ascender-bench-"))
        self.root, self.home, programs = (self.base / name for name in ("product", "home", "bin"))
        for folder in (self.root, self.home, programs):
            folder.mkdir()
        for tool in ("sh", "git", *tools):
            (programs / tool).symlink_to(shutil.which(tool, path="/usr/bin:/bin"))
        self.env = {"HOME": str(self.home), "PATH": str(programs)}
        for name, text in (files or {}).items():
            (self.root / name).parent.mkdir(parents=True, exist_ok=True)
            (self.root / name).write_text(text)
        for command in (["init", "-q"], ["add", "-A"], ["commit", "-qm", "Start"]) if files else ():
            self.run("git", "-c", "user.name=Bench", "-c", "user.email=bench@example.test", *command)

    def run(self, *command, exits=(0,)):
        done = subprocess.run(command, cwd=self.root, env=self.env, capture_output=True, text=True, stdin=subprocess.DEVNULL)
        assert done.returncode in exits, done.stdout + done.stderr
        return done.stdout

    def ascender(self, *arguments, exits=(0,)):
        return json.loads(self.run(BINARY, "--json", *map(str, arguments), exits=exits))

    def __enter__(self):
        return self

    def __exit__(self, *_):
        subprocess.run(["chmod", "-R", "u+rwX", self.base])
        shutil.rmtree(self.base)

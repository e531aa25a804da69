#!/usr/bin/env python3
"""What the dashboard and a report cost after the demo's 40 runs, and with those cloned to 100,000. It runs on loopback.

    cargo build --release && benches/dashboard.py [RUNS] [A FOLDER THAT HOLDS THE DEMO]

The clones go into the ledger's tables for queries; its events, and so its state, stay the demo's. The page is timed
if Selenium and Debian's chromium-driver are there. It needs GNU time.
"""
import csv
import json
import os
import shutil
import sqlite3
import subprocess
import sys
import time
import urllib.request
from contextlib import closing, contextmanager
from datetime import datetime, timedelta
from pathlib import Path

from scratch import BINARY, Scratch

REQUESTS = [
    "report status",
    "vitals",
    "goal history g1",
    "change list --limit 50",
    "run list --limit 50",
    "run list --limit 50 --before r30",
    "run show r4",
    "goal list --limit 200",
    "goal forecast --limit 200",
    "metric history --limit 2000",
    "executor status --no-probe",
    "peer list --limit 200",
    "portfolio agora-show",
]
COMMANDS = {"vitals": 9, "run list": 9, "goal history g1": 9, "report export": 3, "report export --xlsx": 3}
# The time to the frame after the one that drew the chart.
PAINTED = """window.painted = new Promise(done => new MutationObserver(() => document.querySelector("path.level")
  && requestAnimationFrame(() => setTimeout(() => done(performance.now())))).observe(document, { childList: true, subtree: true }))"""


def demo(machine, made):
    if made:
        return shutil.copytree(made, machine.root, symlinks=True, dirs_exist_ok=True)
    sysroot = subprocess.check_output(["rustc", "--print", "sysroot"], text=True).strip()
    (Path(machine.env["PATH"]) / "rustc").symlink_to(f"{sysroot}/bin/rustc")
    machine.ascender("demo", machine.root)


def clone(machine, runs):
    """Repeats the demo's runs, changes and generations under new ids, each round a minute after the last."""
    with closing(sqlite3.connect(machine.root / ".git/ascender/ledger.db")) as db, db:
        tables = {"r": "runs", "c": "changes", "k": "generations"}
        rows = {kind: [json.loads(body) for body, in db.execute(f"SELECT body FROM {name}")] for kind, name in tables.items()}

        def moved(key, value, turn):
            if value and key == "runs":
                return [moved("run", run, turn) for run in value]
            if value and key in ("id", "run", "change", "cohort"):
                return f"{value[0]}{int(value[1:]) + turn * len(rows[value[0]])}"
            if value and key in ("started", "ended", "accepted", "opened", "closed"):
                return (datetime.fromisoformat(value[:19]) + timedelta(minutes=turn)).isoformat() + value[19:]
            return value

        for kind, name in tables.items():
            turns = range(1, runs // len(rows["r"]))
            clones = ({key: moved(key, value, turn) for key, value in row.items()} for turn in turns for row in rows[kind])
            db.executemany(f"INSERT INTO {name} VALUES (?, ?)", ((int(it["id"][1:]), json.dumps(it, separators=",:")) for it in clones))


@contextmanager
def dashboard(machine):
    with subprocess.Popen([BINARY, "dashboard"], cwd=machine.root, env=machine.env, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as server:
        try:
            yield server.stdout.readline().strip()
        finally:
            server.terminate()


def request(url, line):
    address, token = url.split("?token=")
    post = urllib.request.Request(f"{address}command", json.dumps(line.split()).encode(), {"Authorization": f"Bearer {token}"})
    opener, times = urllib.request.build_opener(urllib.request.ProxyHandler({})), []
    for _ in range(15):
        start = time.perf_counter()
        reply = opener.open(post).read()
        times.append(time.perf_counter() - start)
    assert json.loads(reply)["ok"], reply
    return f"{min(times) * 1000:.0f} ms, {len(reply) / 1000:.0f} kB"


def command(machine, line, repeats):
    """GNU time reports the peak, since a child of this process would inherit this one's."""
    def once():
        process = subprocess.Popen(["/usr/bin/time", "-f%M", BINARY, *line.split()], cwd=machine.root, env=machine.env, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE)
        errors = process.stderr.read()
        _, status, usage = os.wait4(process.pid, 0)
        assert status == 0, errors
        return usage.ru_utime + usage.ru_stime, int(errors.split()[-1])

    cpu, peak = min(once() for _ in range(repeats))
    return f"{cpu * 1000:.0f} ms of CPU, {peak / 1000:.0f} MB"


def paint(machine, url):
    try:
        from selenium import webdriver
    except ImportError:
        return "not timed, for want of Selenium"
    options = webdriver.ChromeOptions()
    options.binary_location = "/usr/bin/chromium"
    for argument in ("headless", "no-sandbox", "window-size=1240,900", "disable-background-networking", "host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"):
        options.add_argument(f"--{argument}")
    service = webdriver.ChromeService("/usr/bin/chromedriver", env={"HOME": str(machine.home), "PATH": "/usr/bin:/bin"})
    with webdriver.Chrome(options, service) as browser:
        browser.execute_cdp_cmd("Page.addScriptToEvaluateOnNewDocument", {"source": PAINTED})
        return f"{min(browser.get(url) or browser.execute_script('return painted') for _ in range(7)):.0f} ms"


def measure(machine):
    history, report = machine.ascender("goal", "history", "g1"), machine.root / ".git/ascender/report"
    print(f"{history['runs']} runs, {machine.ascender('vitals')['progress'][0]['changes']} changes, {len(history['points'])} points on the chart")
    with dashboard(machine) as url:
        for line in REQUESTS:
            print(f"  request `{line}`: {request(url, line)}")
        print(f"  the overview, with its chart painted: {paint(machine, url)}")
    for line, repeats in COMMANDS.items():
        print(f"  command `{line}`: {command(machine, line, repeats)}", flush=True)
    with open(report / "runs.csv", encoding="utf-8-sig") as table:
        assert [row["id"] for row in csv.DictReader(table)] == [f"r{number}" for number in range(history["runs"], 0, -1)]
    print(f"  the report's page: {(report / 'index.html').stat().st_size / 1000:.0f} kB")


if __name__ == "__main__":
    with Scratch(tools=["cc", "as", "ld", "mkdir"]) as machine:
        demo(machine, sys.argv[2] if sys.argv[2:] else None)
        measure(machine)
        clone(machine, int(sys.argv[1]) if sys.argv[1:] else 100_000)
        measure(machine)

#!/usr/bin/env python3
"""How brokers scale, what they cost an owner, and what they fetch. Everything runs on loopback.

    cargo build --release && benches/fleet.py [scaling] [ceiling] [memory] [transfer]
"""
import json
import random
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

from scratch import BINARY, Scratch

SETTINGS = """gate = []
[[metric]]
run = "head -n 1 value.txt"
direction = "max"
exact = true
"""
GAIN = "read value < value.txt; echo $((value + 10 + ASCENDER_CANDIDATE)) > value.txt"


def wait_for(condition):
    deadline = time.monotonic() + 300
    while not condition():
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.2)


@contextmanager
def fleet(brokers, agent, files=None, jobs=1):
    """An owner, its process, and the brokers' logs, once all of them are connected."""
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as probe:
        probe.bind(("127.0.0.1", 0))
        address = "%s:%d" % probe.getsockname()
    files = {"ascender.toml": SETTINGS, "value.txt": "100\n", **(files or {})}
    with Scratch(files, tools=["head"]) as owner, Scratch(tools=["sleep"]) as machine:
        processes, logs = [], [machine.base / f"{number}.log" for number in range(brokers)]

        def start(where, log, *arguments):
            with open(log, "w") as output:
                command = [BINARY, "--json", *arguments]
                processes.append(subprocess.Popen(command, cwd=where.root, env=where.env, stdin=subprocess.DEVNULL, stdout=output, stderr=output))

        try:
            (machine.home / ".config/ascender").mkdir(parents=True)
            (machine.home / ".config/ascender/config.toml").write_text("[budget]\ndaily_calls = 1000\n")
            owner.ascender("init")
            ticket = owner.ascender("peer", "invite", "--role", "broker", "--uses", brokers, "--address", address)["ticket"]
            start(owner, owner.base / "log", "auto", "--listen", address)
            for log in logs:
                start(machine, log, "broker", "--join", ticket, "--jobs", str(jobs), "--agent", agent)
                time.sleep(0.03)
            wait_for(lambda: sum(it["slots"] > 0 for it in owner.ascender("peer", "list", "--limit", 0)["peers"]) == brokers)
            yield owner, processes[0], logs
        finally:
            for process in reversed(processes):
                process.send_signal(signal.SIGKILL)
                process.wait()


def optimize(owner, candidates, generations):
    """Runs a second, over the whole command."""
    start = time.monotonic()
    reply = owner.ascender("optimize", "Raise it", "--candidates", candidates, "--generations", generations)
    assert len(reply["changes"]) == generations
    return candidates * generations / (time.monotonic() - start)


def owner_of(launcher):
    """`ascender auto` is a launcher, whose one child does the work."""
    return Path("/proc", Path(f"/proc/{launcher.pid}/task/{launcher.pid}/children").read_text().split()[0])


def status(process, key):
    line = next(line for line in (owner_of(process) / "status").read_text().splitlines() if line.startswith(key))
    return int(line.split()[1]) / 1000


def cpu(process):
    """Seconds, with its children's."""
    return sum(map(int, (owner_of(process) / "stat").read_text().split()[13:17])) / 100


def scaling():
    rates = {}
    for brokers, generations in ((1, 1), (16, 3)):
        with fleet(brokers, f"sleep 1; {GAIN}") as (owner, _, _):
            rates[brokers] = optimize(owner, 64, generations)
    print(f"1 broker: {rates[1]:.3f} runs/s; 16: {rates[16]:.2f} runs/s, {rates[16] / rates[1] / 16:.1%} of linear")


def ceiling():
    with fleet(8, GAIN, jobs=8) as (owner, process, _):
        before = cpu(process)
        rate = optimize(owner, 256, 2)
        print(f"instant runs: {rate:.0f} runs/s, and {(cpu(process) - before) / 512 * 1000:.1f} ms of the owner's CPU each")


def memory():
    with fleet(500, GAIN) as (owner, process, _):
        idle, before = status(process, "VmRSS"), cpu(process)
        time.sleep(10)
        busy = (cpu(process) - before) / 10
        optimize(owner, 500, 1)
        print(f"500 brokers: {idle:.0f} MB and {busy:.1%} of a core at rest; {status(process, 'VmHWM'):.0f} MB at most with a run on each")


def transfer():
    for count in (100, 5_000):
        files = {f"src/{number // 100}/{number}.txt": random.randbytes(2_000).hex() for number in range(count)}
        with fleet(1, GAIN, files) as (owner, _, [log]):
            optimize(owner, 1, 3)
            records = [json.loads(line) for line in log.read_text().splitlines() if line.startswith("{")]
            print(f"{count} files of 4 kB: bytes fetched in each generation", [it["fetched_bytes"] for it in records if "fetched_bytes" in it])


if __name__ == "__main__":
    for name in sys.argv[1:] or ["scaling", "ceiling", "memory", "transfer"]:
        {it.__name__: it for it in (scaling, ceiling, memory, transfer)}[name]()

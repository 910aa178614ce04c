"""`seqsmith serve` under 32 concurrent clients, beside one client, on a model of text."""

import argparse
import asyncio
import itertools
import json
import re
import subprocess
import sys
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median, quantiles
from threading import Thread
from typing import Any

import seqsmith

CLIENTS, LEAST_GAIN, MOST_GROWTH = 32, 3, 1.05
Case = tuple[bytes, Any]  # a request, and the outputs that `predict` gives


@dataclass
class Load:
    seconds: float = 0
    errors: int = 0
    different: int = 0
    latencies: list[float] = field(default_factory=list)
    memory: list[float] = field(default_factory=list)  # the server's, in MiB

    @property
    def rate(self) -> float:
        return len(self.latencies) / self.seconds

    def __str__(self) -> str:
        cuts = [1000 * cut for cut in quantiles(self.latencies, n=100)]
        return f"{self.rate:.1f} requests/s, median {cuts[49]:.0f} ms, 99th percentile {cuts[98]:.0f} ms"


def as_request(text: str) -> bytes:
    body = json.dumps({"inputs": [text]})
    headers = f"Host: localhost\r\nContent-Type: application/json\r\nContent-Length: {len(body)}"
    return f"POST /predict HTTP/1.1\r\n{headers}\r\n\r\n{body}".encode()


async def client(port: int, cases: Iterator[Case], until: float, load: Load) -> None:
    """One request after another, over a bare connection: an HTTP library would take the server's CPU."""
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    try:
        while (began := time.monotonic()) < until:
            request, wanted = next(cases)
            writer.write(request)
            head = (await reader.readuntil(b"\r\n\r\n")).lower()
            body = await reader.readexactly(int(head.partition(b"content-length:")[2].split()[0]))
            load.latencies.append(time.monotonic() - began)
            if head.split()[1] != b"200":
                load.errors += 1
            elif json.loads(body)["outputs"] != wanted:
                load.different += 1
    except (OSError, asyncio.IncompleteReadError):
        load.errors += 1
    finally:
        writer.close()


def resident_mib(pid: int) -> float:
    return int(Path(f"/proc/{pid}/status").read_text().partition("VmRSS:")[2].split()[0]) / 1024


async def measure(port: int, pid: int, cases: list[Case], clients: int, seconds: float) -> Load:
    load, shared, began = Load(), itertools.cycle(cases), time.monotonic()
    running = asyncio.gather(*(client(port, shared, began + seconds, load) for _ in range(clients)))
    while not running.done():
        load.memory.append(resident_mib(pid))
        await asyncio.wait([running], timeout=seconds / 60)
    await running
    load.seconds = time.monotonic() - began
    return load


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", type=Path, required=True, help="a model folder")
    parser.add_argument("--inputs", type=Path, required=True, help="a file with an input on each line")
    parser.add_argument("--seconds", type=float, default=60, help="for each number of clients")
    parser.add_argument("--threads", type=int, default=1, help="of the model; HTTP takes a core too")
    arguments = parser.parse_args()
    records = seqsmith.load(arguments.model, threads=arguments.threads).predict(
        arguments.inputs, details=True
    )
    cases = [(as_request(one["input"]), json.loads(json.dumps([one["output"]]))) for one in records]

    flags = [str(arguments.model), "--port", "0", "--threads", str(arguments.threads)]
    command = [sys.executable, "-m", "seqsmith", "serve", *flags]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            assert server.stderr is not None
            port = next(
                int(found[1]) for line in server.stderr if (found := re.search(r"http://.*:(\d+)", line))
            )
            Thread(target=server.stderr.read, daemon=True).start()  # or the access log fills the pipe
            warm_up = min(5, arguments.seconds)  # loads the compiled kernels, which then serve both loads
            asyncio.run(measure(port, server.pid, cases, 1, 0.1))
            asyncio.run(measure(port, server.pid, cases, CLIENTS, warm_up))
            one, many = (
                asyncio.run(measure(port, server.pid, cases, clients, arguments.seconds))
                for clients in (1, CLIENTS)
            )
        finally:
            server.terminate()

    quarter = max(1, len(many.memory) // 4)
    early, late = median(many.memory[:quarter]), median(many.memory[-quarter:])
    answers, errors = len(one.latencies) + len(many.latencies), one.errors + many.errors
    different, gain = one.different + many.different, many.rate / one.rate
    checks = {
        f"errors: {errors} in {answers:,} requests (target 0)": not errors,
        f"answers unlike predict's: {different} (target 0)": not different,
        f"throughput: {gain:.2f} times one client's (target {LEAST_GAIN})": gain >= LEAST_GAIN,
        f"memory: {early:.0f} MiB in the first quarter, {late:.0f} in the last (target: at most "
        f"{MOST_GROWTH} times)": late <= MOST_GROWTH * early,
    }
    print(f"1 client: {one}\n{CLIENTS} clients: {many}")
    for text, met in checks.items():
        print(f"{text}: {'met' if met else 'missed'}")
    return int(not all(checks.values()))


if __name__ == "__main__":
    sys.exit(main())

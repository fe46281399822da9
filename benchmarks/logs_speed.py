"""Times `whyoff logs` on long logs of several kinds, each beside a bare Python loop over the same file's lines.

python benchmarks/logs_speed.py [MEGABYTES [KIND]]    # 1000 MB of each kind. Times are CPU seconds of one process.
"""

import json
import os
import random
import subprocess
import sys
import tempfile
from pathlib import Path

CASES = Path(__file__).parent.parent / "tests/cases/logs"
SGLANG, VLLM = (next(CASES.glob(f"{number}_*.log")).read_bytes() for number in ("01", "07"))
LOOP = "import sys\nfor line in open(sys.argv[1], encoding='utf-8', errors='replace', newline='\\n'): 'isabled' in line"
WORDS = [word for word in (Path(__file__).parent.parent / "README.md").read_text().split() if word.isalpha()]
chance = random.Random(0)


def number(top):
    return chance.randrange(top)


def stamp(tag=""):
    return f"[2026-03-04 {number(24):02}:{number(60):02}:{number(60):02}{tag}]"


def decode():
    return (
        f"{stamp(' TP0')} Decode batch, #running-req: {number(99) + 1}, #token: {number(99999)}, "
        f"token usage: 0.{number(99)}, cuda graph: {number(9) > 0}, "
        f"gen throughput (token/s): {number(2000)}.{number(99):02}, #queue-req: 0\n"
    )


def serving():
    access = f'{stamp()} INFO:     10.0.0.{number(255)}:{number(65535)} - "POST /v1/chat/completions HTTP/1.1" 200 OK\n'
    prefill = (
        f"{stamp(' TP0')} Prefill batch, #new-seq: 1, #new-token: {number(8192)}, #cached-token: 0, cuda graph: False\n"
    )
    return chance.choice([decode(), access, prefill])


def in_docker(line):
    return json.dumps({"log": line, "stream": "stderr", "time": f"2026-03-04T09:12:40.{number(10**9):09}Z"}) + "\n"


def with_prompts():
    """No two prompts are alike, so each of these lines has to be understood afresh."""
    prompt, rid = " ".join(chance.choices(WORDS, k=80)), f"{chance.getrandbits(128):032x}"
    return (
        f"{stamp()} Receive: obj=GenerateReqInput(rid='{rid}', text='{prompt}', stream=True)\n" + serving() + serving()
    )


KINDS = {
    "SGLang, serving": (SGLANG, serving),
    "SGLang, decode lines only": (SGLANG, decode),
    "SGLang in Docker's JSON": (b"", lambda: in_docker(serving())),
    "SGLang, logging prompts": (SGLANG, with_prompts),
    "vLLM in colour, serving": (VLLM, lambda: VLLM.decode().split("\n")[-2 - number(4)] + "\n"),
    "SGLang, restarting for ever": (b"", SGLANG.decode),
    "vLLM, restarting for ever": (b"", VLLM.decode),
}


def write(path, head, line, size):
    """A block of 32 MB is repeated, which is more than the reader remembers."""
    block = bytearray()
    while len(block) < min(size, 32e6):
        block += line().encode()
    with open(path, "wb") as file:
        file.write(head)
        while file.tell() < size:
            file.write(block)


def measure(*command):
    """CPU seconds and peak megabytes."""
    process = subprocess.Popen([sys.executable, *map(str, command)], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    assert os.waitstatus_to_exitcode(status) in (0, 1)
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1000


def main(megabytes="1000", kind=""):
    print(f"{'log':<30}{'whyoff MB/s':>12}{'peak MB':>9}{'bare loop MB/s':>16}")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "server.log")
        for name, (head, line) in KINDS.items():
            if kind not in name:
                continue
            if not (writer := os.fork()):  # or the block would count towards the next child's peak
                write(path, head, line, int(megabytes) * 1e6)
                os._exit(0)
            os.waitpid(writer, 0)
            size = path.stat().st_size / 1e6
            seconds, peak = measure("-m", "whyoff", "logs", path, "--no-fetch", "--format", "json")
            print(
                f"{name:<30}{size / seconds:>12.0f}{peak:>9.0f}{size / measure('-c', LOOP, path)[0]:>16.0f}", flush=True
            )


if __name__ == "__main__":
    main(*sys.argv[1:])

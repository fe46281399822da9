"""The machine that a launch is rehearsed on: named by options, or asked of this one."""

import csv
import os
import re
import shutil
import subprocess
from collections import Counter
from typing import Any

import msgspec

from whyoff.errors import InputError
from whyoff.findings.records import Assumption
from whyoff.hardware import catalogue
from whyoff.hardware.catalogue import Gpu, Interconnect

_DRIVER_RESERVE_MIB = 480
"""What torch reports less than nvidia-smi, as on an H100."""


class Host(msgspec.Struct, frozen=True):
    gpu: Gpu
    count: int
    interconnect: Interconnect
    assumptions: tuple[Assumption, ...] = ()

    def simulation(self, cuda: str, cudnn: str) -> dict[str, Any]:
        """What the probe needs in order to answer for this host."""
        facts = msgspec.structs.asdict(self.gpu)
        facts["shared_memory"] = self.gpu.shared_memory_limit
        facts["torch_memory"] = (self.gpu.memory_mib - _DRIVER_RESERVE_MIB) << 20
        return facts | {"count": self.count, "interconnect": self.interconnect, "cuda": cuda, "cudnn": cudnn}


def describe(name: str | None, count: int | None, interconnect: Interconnect | None, visible: str | None) -> Host:
    """`visible` is the launch's CUDA_VISIBLE_DEVICES."""
    if count is not None and count < 1:
        raise InputError("--gpus must be 1 or more.")
    gpu, found, notes = (catalogue.find(name), None, []) if name is not None else _own_cards(visible)
    if interconnect is None and (count or found or gpu.per_host) > 1:
        links = {"nvlink": "NVLink", "bridge": "NVLink within pairs", "pcie": "PCIe only"}[gpu.interconnect]
        p2p = "with" if gpu.p2p else "without"
        notes.append(
            Assumption("interconnect", f"The cards are linked by {links}, {p2p} peer access (--interconnect).")
        )
    if gpu.unconfirmed:
        notes.append(Assumption("gpu", f"The figures for {gpu.name} come from a sibling card."))
    return Host(gpu, count or found or gpu.per_host, interconnect or gpu.interconnect, tuple(notes))


def reference_for(host: Host, name: str | None) -> Host | None:
    """The card to compare with: H100, which engines support best, and B200 for a Hopper card."""
    if name == "none":
        return None
    gpu = catalogue.find(
        name or ("b200" if host.gpu.capability == (9, 0) and host.interconnect == "nvlink" else "h100")
    )
    return Host(gpu, max(host.count, gpu.per_host), gpu.interconnect)


def _own_cards(visible: str | None) -> tuple[Gpu, int, list[Assumption]]:
    rows = _ask_nvidia_smi()
    wanted = [each.strip() for each in (visible or "").split(",") if each.strip()]
    used = [row for each in wanted for row in rows if each == row[0] or (len(each) > 4 and row[1].startswith(each))]
    names = Counter(row[2] for row in used or rows)
    _, _, name, capability, memory = (used or rows)[0]
    notes = []
    if len(names) > 1:
        mix = ", ".join(f"{number} × {each}" for each, number in names.items())
        notes.append(
            Assumption("mixed-gpus", f"This host has mixed cards: {mix}. Rehearsed as {name}; --gpu picks another.")
        )
    gpu = catalogue.by_name(name)
    if gpu is None:
        written = re.fullmatch(r"(\d+)\.(\d)", capability)
        sibling = written and catalogue.by_capability((int(written[1]), int(written[2])))
        if not sibling:
            raise InputError(
                f"This host's {name} (capability {capability}) is not in the catalogue. Pick one with --gpu."
            )
        gpu = msgspec.structs.replace(sibling, interconnect="pcie")
        notes.append(Assumption("gpu", f"{name} is not in the catalogue; its SM count is that of {sibling.name}."))
    return (
        msgspec.structs.replace(gpu, name=name, memory_mib=int(memory) if memory.isdigit() else gpu.memory_mib),
        len(rows),
        notes,
    )


def _ask_nvidia_smi() -> list[list[str]]:
    query = ["nvidia-smi", "--query-gpu=index,uuid,name,compute_cap,memory.total", "--format=csv,noheader,nounits"]
    try:
        answer = subprocess.run(query, capture_output=True, text=True, timeout=30, check=True).stdout
    except (OSError, subprocess.SubprocessError):
        answer = ""
    if rows := [row for row in csv.reader(answer.splitlines(), skipinitialspace=True) if len(row) == 5]:
        return rows
    if os.path.exists("/dev/kfd") or shutil.which("rocm-smi") or shutil.which("amd-smi"):
        raise catalogue.refuse_amd("this host has ROCm")
    raise InputError(
        "nvidia-smi reports no GPU here. Name the serving card, as in --gpu h100; `whyoff gpus` lists them."
    )

"""Checks one MoE launch on many releases, and prints the support table of docs/releases.md.

python benchmarks/releases.py [sglang==0.5.10 vllm==0.35.0 ...]
"""

import sys
from pathlib import Path

import whyoff

MODELS = Path(__file__).parent.parent / "tests/cases/models"
LAUNCHES = {
    "sglang": ["sglang", "serve", "--model-path", str(MODELS / "deepseek-v3-fp8"), "--tp-size", "8"],
    "vllm": ["vllm", "serve", str(MODELS / "vllm-deepseek-v3"), "-tp", "8"],
}
RELEASES = [
    *(f"sglang=={each}" for each in (*(f"0.5.{patch}" for patch in range(9, 24)), "1.0.1")),
    *(f"vllm==0.{each}" for each in ("16.0", "19.1", "22.1", "25.1", "28.0", "32.0", "35.0")),
]


def row(release: str) -> list[str]:
    options = whyoff.Options(engine=release, gpu="rtx-pro-6000", timeout=900)
    try:
        report = whyoff.check(LAUNCHES[release.partition("=")[0]], options)
    except whyoff.InputError as error:
        return [str(error), "", "", ""]
    features = report.features
    crash = next((f"will crash: {each.notes[0]}" for each in report.findings if each.kind == "crash"), None)
    stumble = next((each.text for each in report.assumptions if each.topic == "start-up"), None)
    status = f"{report.launch.status}: {report.launch.message}" if report.launch.message else crash or stumble
    backends = [features[f"{each}-backend"].runs or "-" for each in ("attention", "moe")]
    off = [each.feature for each in report.findings if each.feature]
    unknown = [f"{name} ({each.reason})" for name, each in features.items() if each.state == "unknown"]
    decided = f"{len(features) - len(unknown)} of {len(features)}" + (f"; not {unknown[0]}" if unknown else "")
    return [status or "accepted", decided, ", ".join(backends), ", ".join(sorted(off))]


def main(releases: list[str]) -> None:
    print("| Release | Launch | Features decided | Attention, MoE | Off |\n|---|---|---|---|---|")
    for release in releases:
        cells = [release.replace("==", " "), *(" ".join(each.split()).replace("|", "/") for each in row(release))]
        print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:] or RELEASES)

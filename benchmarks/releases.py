"""Rehearses one MoE launch on each of some releases, and says which features stay undecided.

python benchmarks/releases.py [RELEASE...]
"""

import sys
from pathlib import Path

import whyoff

MODEL = Path(__file__).parent.parent / "tests/cases/models/deepseek-v3-fp8"
RELEASES = [*(f"0.5.{patch}" for patch in range(9, 24)), "1.0.1"]


def main(releases: list[str]) -> None:
    print("| Release | Launch | Off | Undecided |\n|---|---|---|---|")
    for release in releases:
        launch = ["sglang", "serve", "--model-path", str(MODEL), "--tp-size", "8"]
        report = whyoff.check(launch, whyoff.Options(engine=release, gpu="rtx-pro-6000"))
        off = ", ".join(each.feature or each.kind for each in report.findings)
        unknown = ", ".join(name for name, each in report.features.items() if each.state == "unknown")
        print(
            f"| {release} | {report.launch.message or report.launch.status} | {off} | {unknown or 'none'} |", flush=True
        )


if __name__ == "__main__":
    main(sys.argv[1:] or RELEASES)

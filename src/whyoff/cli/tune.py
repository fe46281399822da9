"""`whyoff tune`."""

import re
from typing import TYPE_CHECKING, Any

import click

from whyoff.cli.kernel_options import OUT, launch_options
from whyoff.cli.output import progress_display, show
from whyoff.cli.rehearsing import LaunchCommand

if TYPE_CHECKING:
    from whyoff.findings.tuning import Tuning

RESULT = "whyoff.findings.tuning:Tuning"
_LARGEST_BATCH = 65536


class _TuneCommand(LaunchCommand):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """`--model` is this command's own option, and `--batch-size` takes several words as in the engines' tuners."""
        split = args.index("--") if "--" in args else len(args)
        own: list[str] = []
        for word in args[:split]:
            if own[-2:-1] in (["--batch-size"], ["--batch-sizes"]) and re.fullmatch(r"[\d,]+", word):
                own[-1] += f",{word}"
            else:
                own.append(word)
        strayed = split == len(args) and any(word == "serve" or word.startswith("sglang.launch") for word in own)
        return super().parse_args(ctx, own if strayed else [*own, "--", *args[split + 1 :]])

    def collect_usage_pieces(self, ctx: click.Context) -> list[str]:
        return ["[OPTIONS]", "[-- LAUNCH]"]


def _batches(_: click.Context, __: click.Parameter, given: tuple[str, ...]) -> list[int]:
    words = ",".join(given).replace(",", " ").split()
    if not all(re.fullmatch(r"[0-9]{1,6}", each) and 0 < int(each) <= _LARGEST_BATCH for each in words) or words[64:]:
        raise click.BadParameter(f"give up to 64 whole numbers from 1 to {_LARGEST_BATCH}, as in 1,16,128.")
    return sorted(set(map(int, words)))


def _replay(path: str, wishes: dict[str, Any], engine: str | None, gpu: str | None) -> "Tuning":
    from whyoff.hardware import catalogue
    from whyoff.kernels import replay, shapes

    named = re.search(r"vllm|sglang", " ".join([engine or "", *wishes["launch"]]))
    shape = shapes.parse(wishes["shape"], wishes["dtype"]) if wishes["shape"] else None
    return replay.replay(path, wishes["batches"], named and named[0], shape, catalogue.find(gpu) if gpu else None)


@click.command(cls=_TuneCommand)
@click.option("--shape", metavar="SHAPE", help="The layer on one rank: E=256,N=256,hidden=3072,topk=8,dtype=bf16.")
@click.option("--model", metavar="MODEL", help="A folder, config.json or hub id, in place of a launch.")
@click.option(
    "--tp-size",
    "--tp",
    "-tp",
    "--tensor-parallel-size",
    type=click.IntRange(1, 1024),
    metavar="N",
    help="With --model.",
)
@click.option("--ep-size", "--ep", type=click.IntRange(1, 1024), metavar="N", help="With --model.")
@click.option(
    "--dtype", metavar="TYPE", help="bf16, fp16, fp8_w8a8, fp8_channel, fp8_block, int8_w8a8, int8_w8a16 or int4_w4a16."
)
@click.option(
    "--batch-size",
    "--batch-sizes",
    "batches",
    multiple=True,
    callback=_batches,
    metavar="N...",
    help="Default: 18 sizes from 1 to 4096.",
)
@click.option("--budget", type=click.IntRange(1), metavar="SECONDS", help="End the search in time to finish by then.")
@click.option("--replay", metavar="SWEEP.csv", help="Search a recorded sweep. Needs no GPU and writes nothing.")
@OUT
@launch_options(without=("everything",))
def tune(replay: str | None, output: str, **chosen: Any) -> None:
    """Time the MoE kernel on this host's GPU and write its tuned file.

    \b
    whyoff tune -- sglang serve --model-path Qwen/Qwen3-30B-A3B --tp-size 4
    whyoff tune --model Qwen/Qwen3-30B-A3B --tp-size 4 --dtype fp8_w8a8
    whyoff tune --engine vllm --shape E=256,N=256,hidden=3072,topk=8,dtype=bf16
    """
    from whyoff.findings.status import kernel_status
    from whyoff.render import text_tuning

    context = click.get_current_context()
    own = ("shape", "model", "tp_size", "ep_size", "dtype", "batches", "budget", "out")
    wishes = {name: chosen.pop(name) for name in own} | {"launch": context.meta["launch"]}
    if replay is None and sum(bool(wishes[name]) for name in ("launch", "model", "shape")) != 1:
        raise click.UsageError("Name the layer in one way: `-- LAUNCH`, --model or --shape.")
    if (wishes["tp_size"] or wishes["ep_size"]) and not wishes["model"]:
        raise click.UsageError("--tp-size and --ep-size go with --model. A launch or a shape has its own.")
    if wishes["dtype"] and wishes["launch"]:
        raise click.UsageError("--dtype goes with --model or --shape. A launch has its own.")
    if replay is not None:
        result = _replay(replay, wishes, chosen["engine"], chosen["gpu"])
    else:
        from whyoff.kernels import tuning
        from whyoff.rehearsal.scene import Options

        with progress_display(plain=chosen["debug"]) as progress:
            given = {name: value for name, value in wishes.items() if value}
            result = tuning.tune(tuning.Wishes(**given), Options(progress=progress, **chosen))
    show(result, output, text_tuning.tuning)
    context.exit(kernel_status(result))

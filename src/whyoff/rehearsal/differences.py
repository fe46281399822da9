"""What the engine decides another way on the reference GPU."""

from collections.abc import Sequence

from whyoff.findings.records import Difference
from whyoff.rehearsal.stage import Rehearsal, Switch


def differences(here: Rehearsal, reference: Rehearsal, lost: Sequence[Switch]) -> tuple[Difference, ...]:
    if here.launch.status != "accepted" or reference.launch.status != "accepted":
        return ()
    features = [
        Difference(name, "feature", ours.runs or ours.state, theirs.runs or theirs.state, here.leads(name))
        for name, ours in here.features.items()
        if (theirs := reference.features.get(name))
        and "unknown" not in (ours.state, theirs.state)
        and (ours.state, ours.runs) != (theirs.state, theirs.runs)
    ]
    told = {name for each in features for name in here.switches.get(each.name, [])}
    switches = [Difference(each.name, "switch", False, True, each.causes) for each in lost]
    settings = [
        Difference(
            name,
            "setting",
            value,
            reference.values.get(name),
            tuple(each for each in here.causes.get(name, ()) if each.role == "write") or here.causes.get(name, ()),
        )
        for name, value in here.values.items()
        if name not in told and reference.values.get(name) != value
    ]
    return (*features, *switches, *settings)

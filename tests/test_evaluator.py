"""The evaluator, on small programs: by example, and against running them."""

import itertools
import sys
import types
from unittest import mock

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from packages import CAPABILITIES, ON_EACH, answer, package, short

pytestmark = pytest.mark.usefixtures("empty_cache")

HEAD = "import os, torch, functools, pynvml\n"
PAIR = "torch.cuda.get_device_capability()"
IDIOMS = {
    "partial behind a cache": (
        f"def at(majors): return {PAIR}[0] in majors\nnew = functools.lru_cache(1)(functools.partial(at, majors=[12]))",
        "new()",
        "FFFT",
    ),
    "a name that lies": (f"def is_sm100(): return {PAIR} >= (10, 0)", "is_sm100()", "FFTT"),
    "module flag": (f"_hopper = torch.cuda.is_available() and {PAIR}[0] == 9", "_hopper and x", "F?FF"),
    "number": (f"def sm():\n    major, minor = {PAIR}\n    return major * 10 + minor", "90 <= sm() < 120", "FTTF"),
    "NVML": ("def pair(h): return pynvml.nvmlDeviceGetCudaComputeCapability(h)", "pair(x) == (9, 0)", "FTFF"),
    "table": ("SIZES = {9: 1, 10: 2}", f"{PAIR}[0] not in SIZES", "TFFT"),
    "an AMD card": ("", f"torch.version.hip and {PAIR} == (9, 4) or {PAIR}[0] == 8", "TFFF"),
    "variable": ("", f"{PAIR}[0] > 9 or os.getenv('FORCE')", "??TT"),
    "CUDA version": ("", f"{PAIR}[0] == 12 and float(torch.version.cuda) >= 12.8", "FFFT"),
    "attribute of self": (
        f"class Card:\n    def __init__(self): self.major = {PAIR}[0]\n    def is_new(self): return self.major > 9",
        "Card().is_new()",
        "FFTT",
    ),
    "string table": (
        f"def hopper(): return {PAIR}[0] == 9\nTABLE = {{'is_sm90': 'hopper'}}\n"
        "class Platform:\n    def __getattr__(self, name): return globals()[TABLE[name]]()\nplatform = Platform()",
        "platform.is_sm90",
        "FTFF",
    ),
    "driver's record": (
        "class Base:\n    @property\n    def props(self): return torch.cuda.get_device_properties()\n"
        "class Cuda(Base):\n    @property\n    def has_pdl(self): return self.props.major >= 9",
        "Cuda().has_pdl",
        "FTTT",
    ),
    "shared memory": ("", "torch.cuda.get_device_properties(0).shared_memory_per_block_optin > 200_000", "FTTF"),
    "an enum by name": (
        "import enum\nclass Limit(enum.Enum):\n    HOPPER = 232448\n    DEFAULT = 102400\n"
        "def limit(name):\n    try: return Limit[name.upper()].value\n    except KeyError: return Limit.DEFAULT.value\n"
        "def has(name): return torch.cuda.get_device_properties(0).shared_memory_per_block_optin >= limit(name)",
        "has('none') and not has('hopper')",
        "TFFF",
    ),
    "an entry for each card": (
        "def limit(n): return torch.cuda.get_device_properties(n).shared_memory_per_block_optin\n"
        "def limits(): return [limit(n) for n in range(torch.cuda.device_count())]",
        "limits()[x] > 200_000",
        "FTTF",
    ),
    "a slice with an unknown end": (
        "def rows(x, n):\n    if x:\n        return x[:n]\n    return None",
        f"rows(x, x.n) is not None and {PAIR}[0] == 9",
        "F?FF",
    ),
    "kept on a class": (
        "class Format:\n    _kept = None\n    @classmethod\n    def current(cls):\n        if cls._kept is None:\n"
        f"            cls._kept = 'packed' if {PAIR}[0] > 9 else 'plain'\n        return cls._kept",
        "Format.current() == 'packed'",
        "FFTT",
    ),
    "an attribute that may not be stored yet": (
        f"class Layer:\n    def load(self): self.is_fused = {PAIR}[0] == 9",
        "getattr(Layer(), 'is_fused', False)",
        "F?FF",
    ),
    "an attribute that only some cards store": (
        f"class Layer:\n    def __init__(self):\n        if {PAIR}[0] == 9: self.is_fused = True",
        "getattr(Layer(), 'is_fused', False)",
        "FTFF",
    ),
    "a field behind an unknown decorator": (
        "from other import config\n@config\nclass Settings:\n    wants_fusion: bool = False",
        f"Settings(wants_fusion=x).wants_fusion and {PAIR}[0] == 9",
        "F?FF",
    ),
    "branches that together cover every card": (
        f"def fits(kind):\n    if kind == 3: return {PAIR}[0] == 9\n    return {PAIR}[0] != 9",
        "fits(3)",
        "FTFF",
    ),
    "a record in a global that a context manager overrides": (
        "import contextlib, dataclasses\n@dataclasses.dataclass\nclass Arch:\n    major: int\n"
        f"def fill():\n    global _ARCH\n    _ARCH = Arch({PAIR}[0])\n"
        "@contextlib.contextmanager\ndef pretend(other):\n    global _ARCH\n    _ARCH = other\n    yield\n"
        "def current_arch():\n    fill()\n    return _ARCH",
        "current_arch().major > 9",
        "FFTT",
    ),
    "a mode that a context manager turns on": (
        "import contextlib\n_ON = False\n@contextlib.contextmanager\n"
        "def on():\n    global _ON\n    _ON = True\n    yield",
        f"_ON and {PAIR}[0] == 9",
        "F?FF",
    ),
    "overrides that start empty": (
        "class Platform:\n    def __init__(self): object.__setattr__(self, '_given', {})\n"
        "    def __getattr__(self, name):\n        given = object.__getattribute__(self, '_given')\n"
        f"        if name in given: return given[name]\n        return {PAIR}[0] == 9\nplatform = Platform()",
        f"platform.is_sm90 and {PAIR}",
        "FTFF",
    ),
    "a card that left before a try": (
        f"def fits():\n    if {PAIR}[0] < 10: return False\n"
        "    try: import cudnn\n    except ImportError: pass\n    return True",
        "fits()",
        "FFTT",
    ),
    "a kernel or None": (
        f"def kernel(): return torch.matmul if {PAIR}[0] == 9 else None",
        "kernel() is None",
        "T?TT",
    ),
    "a platform that cannot be told": ("", "x.get_device_capability().major > 9", "????"),
    "a helper that is handed the platform": (
        f"class Platform:\n    @property\n    def is_sm90(self): return {PAIR}[0] == 9\n"
        "def can_fuse(platform): return platform.is_sm90",
        "can_fuse(Platform())",
        "FTFF",
    ),
    "endless recursion": (f"def deep(n): return {PAIR}[0] == 9 and deep(n + 1)", "deep(0)", "F?FF"),
    "another major": ("def version(): return torch.backends.cudnn.version()", "version() // 1000 >= 9", None),
    "a name alone": ("def is_sm90(x): return x.shape[0] == 90", "is_sm90(x)", None),
}


def verdicts_at(folder, symbol="decide"):
    gates = answer("gates", "--engine", folder, "--all", *ON_EACH)["gates"]
    return next((short(each["verdicts"]) for each in gates if (each["symbol"], each["kind"]) == (symbol, "if")), None)


@pytest.mark.parametrize("idiom", IDIOMS)
def test_idiom(idiom, tmp_path):
    helpers, condition, expected = IDIOMS[idiom]
    text = f"{HEAD}{helpers}\ndef decide(x):\n    if {condition}:\n        go()\n"
    assert verdicts_at(package(tmp_path, text)) == expected


def test_names_are_followed_through_stars_aliases_and_a_modules_getattr(tmp_path):
    files = {
        "low/common.py": f"import torch\ndef _check(): return {PAIR}[0] == 10\nold = new = _check",
        "low/__init__.py": "from .common import *",
        "lazy.py": "def __getattr__(name):\n    from engine.low import new as found\n    return found",
        "main.py": "from . import lazy\nfrom .low import old\ndef decide():\n    if old() and lazy.new(): go()",
    }
    assert verdicts_at(package(tmp_path, files)) == "FFTF"


def test_an_object_is_followed_from_the_function_that_hands_it_out(tmp_path):
    files = {f"other{number}.py": "major = 1" for number in range(9)}
    files["card.py"] = f"{HEAD}class Card:\n    @property\n    def major(self): return {PAIR}[0]\n"
    files["current.py"] = "from engine.card import Card\ndef current(): return Card()\n"
    files["main.py"] = "from engine.current import current\ndef decide():\n    if current().major > 9: go()\n"
    assert verdicts_at(package(tmp_path, files)) == "FFTT"


@pytest.mark.parametrize(("call", "expected"), [("self.prepare(x)", "F?FF"), ("self.greet()", "FTFF")])
def test_an_attribute_may_be_stored_again_by_a_method_that_is_called(call, expected, tmp_path):
    text = f"""
        import torch
        class Layer:
            def greet(self): pass
            def prepare(self, x): self.turn_off(x)
            def turn_off(self, x):
                if x: self.is_on = False
            def decide(self, x):
                self.is_on = True
                {call}
                if self.is_on and {PAIR}[0] == 9: go()
    """
    assert verdicts_at(package(tmp_path, text), "Layer.decide") == expected


def test_a_method_that_subclasses_must_supply_depends(tmp_path):
    text = (
        f"{HEAD}class Kernel:\n    def least(self): raise NotImplementedError\n"
        f"    def decide(self):\n        if {PAIR}[0] == 9 and self.least() < 9: go()\nclass Marlin(Kernel): ...\n"
    )
    assert verdicts_at(package(tmp_path, text), "Kernel.decide") == "F?FF"


@pytest.mark.parametrize(("setter", "expected"), [("plugin.py", "F?FF"), ("tests/test_it.py", "FTFF")])
def test_a_switch_that_another_module_sets_depends(setter, expected, tmp_path):
    files = {
        "main.py": f"{HEAD}HOOK = None\ndef decide():\n    if HOOK is None and {PAIR}[0] == 9: go()",
        setter: "from engine import main\ndef install(hook):\n    main.HOOK = hook",
    }
    assert verdicts_at(package(tmp_path, files)) == expected


@pytest.mark.parametrize("first", ["decide", "from_afar"])
def test_an_answer_that_was_cut_short_is_not_reused_by_a_nearer_question(first, tmp_path):
    steps = "".join(f"def step{n}(x): return step{n + 1}(x)\n" for n in range(5))
    askers = {
        "decide": f"def decide(x):\n    if step3(x) and {PAIR}: go()\n",
        "from_afar": f"def from_afar(x):\n    if step0(x) and {PAIR}: go()\n",
    }
    text = f"{HEAD}{askers.pop(first)}{askers.popitem()[1]}{steps}def step5(x): return {PAIR}[0] == 9\n"
    assert verdicts_at(package(tmp_path, text)) == "FTFF"


def test_nobody_overrides_the_platform(tmp_path):
    files = {
        "envs.py": "_all = {}\ndef __getattr__(name): return _all[name]()",
        "main.py": f"""
            import torch
            from engine import envs
            def major(): return 0 if envs.ENGINE_PLATFORM_OVERRIDE.strip() else {PAIR}[0]
            def decide():
                if major() == 9 or envs.ENGINE_FORCE: go()
        """,
    }
    assert verdicts_at(package(tmp_path, files)) == "?T??"


def test_an_import_cycle_depends(tmp_path):
    files = {
        "a.py": "from engine.b import flag",
        "b.py": "from engine.a import flag",
        "main.py": f"import torch\nfrom engine.a import flag\ndef decide():\n    if flag and {PAIR}[0] > 9: go()",
    }
    assert verdicts_at(package(tmp_path, files)) == "FF??"


signs = st.sampled_from(["<", "<=", "==", "!=", ">=", ">"])
majors, minors = st.sampled_from([8, 9, 10, 12]), st.sampled_from([0, 1, 9])
about_the_card = st.one_of(
    st.builds("major {} {}".format, signs, majors),
    st.builds(f"{PAIR} {{}} ({{}}, {{}})".format, signs, majors, minors),
    st.builds("{}0 {} number {} {}{}".format, majors, signs, signs, majors, minors),
    st.builds("major {} {}".format, st.sampled_from(["in", "not in"]), st.lists(majors, max_size=3)),
    st.builds("f'sm{{number}}'.startswith('sm{}')".format, majors),
    st.builds("{{{}: True, {}: 0}}.get(major)".format, majors, majors),
)


def conditions(*names):
    def combined(inner):
        return st.one_of(
            st.builds("({} {} {})".format, inner, st.sampled_from(["and", "or"]), inner),
            st.builds("(not {})".format, inner),
            st.builds("({} if {} else {})".format, inner, inner, inner),
            st.builds("{}([{}, {}])".format, st.sampled_from(["any", "all"]), inner, inner),
        )

    return st.recursive(st.one_of(about_the_card, st.sampled_from(names)), combined, max_leaves=4)


def blocks(test):
    def nested(inner):
        indented = inner.map(lambda text: "    " + text.replace("\n", "\n    "))
        return st.one_of(
            st.builds("if {}:\n{}".format, test, indented),
            st.builds("if {}:\n{}\nelse:\n{}".format, test, indented, indented),
            st.builds("try:\n{}\nexcept ValueError:\n{}".format, indented, indented),
            st.builds("for _ in (1, 2):\n{}".format, indented),
            st.builds("{}\n{}".format, inner, inner),
        )

    leaves = st.one_of(
        test.map("ok = {}".format),
        test.map("return {}".format),
        test.map("if {}:\n    raise ValueError".format),
        st.just("major -= 1"),
    )
    return st.recursive(leaves, nested, max_leaves=5).map(lambda text: "    " + text.replace("\n", "\n    "))


PROGRAM = """import torch
major, minor = {pair}
number = major * 10 + minor
def helper(x, y):
    major, ok = {pair}[0], False
{body}
    return ok
def decide(x, y):
    if major >= 8 and {test}:
        return True
    return False
"""


def outcomes(text, capability):
    """Of really running `decide` with every x and y. A run that raises has none."""
    card = types.SimpleNamespace(get_device_capability=lambda: tuple(map(int, capability.split("."))))
    names, found = {}, set()
    with mock.patch.dict(sys.modules, torch=types.SimpleNamespace(cuda=card)):
        exec(text, names)
    for arguments in itertools.product((False, True), repeat=2):
        try:
            found.add(names["decide"](*arguments))
        except ValueError:
            continue
    return found


@pytest.mark.parametrize("free", [("x", "y"), ("True", "None")], ids=["with unknowns", "without"])
@settings(suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow], max_examples=100)
@given(data=st.data())
def test_a_verdict_is_what_running_the_code_gives(free, data, tmp_path_factory):
    body, test = (
        data.draw(blocks(conditions(*free, "ok"))),
        data.draw(conditions(*free, "helper(x, y)", "helper(y, 1)")),
    )
    text = PROGRAM.format(pair=PAIR, body=body, test=test)
    found = verdicts_at(package(tmp_path_factory.mktemp("program"), text))
    ran = [outcomes(text, each) for each in CAPABILITIES]
    if found is None:
        assert free[0] == "x" or len(set().union(*ran)) < 2
        return
    for letter, real in zip(found, ran, strict=True):
        assert real <= {"T": {True}, "F": {False}, "?": {True, False}}[letter]
        assert letter != "?" or free[0] == "x" or not real

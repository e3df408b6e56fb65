"""The public surface: what api.txt records stays, and all of it is in the manual.

    python tests/python/test_api.py >tests/python/api.txt

records it again, for a release.
"""

import dataclasses
import inspect
import re
from pathlib import Path

import pytest

import ringfeed
import ringfeed.torch

RECORD = Path(__file__).with_name("api.txt")
MANUAL = (Path(__file__).parents[2] / "man/ringfeed-python.7").read_text().replace("\\\n", "")
PROTOCOLS = {"__aiter__", "__enter__", "__exit__", "__getitem__", "__getitems__", "__iter__", "__len__"}
REPORTS = ringfeed.Stats, ringfeed.WorkerStats, ringfeed.StageStats, ringfeed.Origin, ringfeed.SourceProgress
NOT_MADE_BY_USERS = *REPORTS, ringfeed.Source, ringfeed.Error, ringfeed.LoaderWarning
Parameter = inspect.Parameter


def signature_text(function):
    kept = [one for one in inspect.signature(function).parameters.values() if one.name != "self"]
    return str(inspect.Signature([one.replace(annotation=Parameter.empty) for one in kept]))


def is_ours(kind):
    return kind.__module__.partition(".")[0] == "ringfeed"


def class_facts(path, kind):
    yield path, "" if issubclass(kind, NOT_MADE_BY_USERS) else signature_text(kind.__init__)
    for base in kind.__mro__[1:]:
        if issubclass(base, Exception) or base.__name__ in ("DataLoader", "Sequence"):
            yield f"{path} < {base.__module__.partition('.')[0]}.{base.__name__}", ""
    names = {name for base in filter(is_ours, kind.__mro__) for name in vars(base)}
    names -= set(vars(ringfeed.Error)) if ringfeed.Error in kind.__mro__[1:] else set()
    names |= {field.name for field in dataclasses.fields(kind)} if dataclasses.is_dataclass(kind) else set()
    for name in sorted(name for name in names if not name.startswith("_") or name in PROTOCOLS):
        member = getattr(kind, name, None)
        yield f"{path}.{name}", signature_text(member) if callable(member) and name not in PROTOCOLS else ""


def surface():
    """Each public name, with its signature if it is called."""
    facts = {"ringfeed.__version__": ""}
    for module in ringfeed, ringfeed.torch:
        for name, value in sorted(vars(module).items()):
            path = f"{module.__name__}.{name}"
            if inspect.isclass(value) and not name.startswith("_"):
                facts.update(class_facts(path, value))
            elif not name.startswith("_"):
                facts[path] = signature_text(value) if callable(value) else ""
    return facts


def parameters(text):
    return inspect.signature(eval(f"lambda {text[1:-1]}: None")).parameters


def breaks_a_call(old, new):
    """Whether some call that suits the old signature would fail, or mean something else, under the new."""
    old, new = parameters(old), parameters(new)
    starred = Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD
    successors = set()
    for place, was in enumerate(old.values()):
        now = new.get(was.name) if was.kind == was.KEYWORD_ONLY else next(iter(list(new.values())[place:]), None)
        if was.kind in starred:
            now = next((one for one in new.values() if one.kind == was.kind), None)
        if now is None or (was.default is not was.empty and now.default != was.default):
            return True
        if now.kind != was.kind and now.kind != now.POSITIONAL_OR_KEYWORD:
            return True
        if was.kind == was.POSITIONAL_OR_KEYWORD and now.name != was.name:
            return True
        successors.add(now.name)
    return any(
        one.default is one.empty and one.kind not in starred for one in new.values() if one.name not in successors
    )


def test_nothing_that_was_released_has_changed():
    now = surface()
    for line in RECORD.read_text().splitlines():
        name, old = re.fullmatch(r"([^(]*)(.*)", line).groups()
        assert name in now
        assert not old or (now[name] and not breaks_a_call(old, now[name])), f"{line} is now {now[name]}"


@pytest.mark.parametrize(
    "new, breaks",
    [
        ("(a, /, b, c=1, *, d=2, **more)", False),
        ("(z, b, c=1, e=0, *, f=3, d=2, **rest)", False),
        ("(a, /, b=0, c=1, d=2, **more)", False),
        ("(a, /, z, c=1, *, d=2, **more)", True),
        ("(a, b, /, c=1, *, d=2, **more)", True),
        ("(a, /, b, e=0, c=1, *, d=2, **more)", True),
        ("(a, /, b, *, c=1, d=2, **more)", True),
        ("(a, /, b, c, *, d=2, **more)", True),
        ("(a, /, b, c=1, *, d=3, **more)", True),
        ("(a, /, b, c=1, **more)", True),
        ("(a, /, b, c=1, *, d=2, e, **more)", True),
        ("(a, /, b, c=1, *, d=2)", True),
    ],
)
def test_a_break_is_told_from_growth(new, breaks):
    assert breaks_a_call("(a, /, b, c=1, *, d=2, **more)", new) == breaks


def test_the_manual_has_every_name_and_argument():
    marked = re.findall(r"^\.(?:.* )?(?:Fn|Fa|Va|Vt|Li) .*", MANUAL, re.MULTILINE)
    words = set(re.findall(r"\w+", " ".join(marked)))
    for path, signature in surface().items():
        name = path.partition(" ")[0].rpartition(".")[2]
        named = [one.name for one in parameters(signature or "()").values() if one.kind != one.POSITIONAL_ONLY]
        assert {name, *named} - PROTOCOLS <= words, path


def test_the_manual_gives_each_functions_arguments_in_order():
    calls = {}
    for name, arguments in re.findall(r"^\.It Fn (\S+)(.*)", MANUAL, re.MULTILINE):
        text = ", ".join(arguments.split()).replace("\\(dq", "'").replace("\\&", "")
        calls.setdefault(name.rpartition(".")[2], set()).add(f"({text})")
    for path, signature in surface().items():
        name = path.rpartition(".")[2]
        if signature and name not in ("DataLoader", "check_worker_number_rationality"):
            assert signature in calls.get(name, ()), path


def test_a_star_import_brings_all_but_what_would_hide_a_builtin():
    public = {name for name in vars(ringfeed) if not name.startswith("_")} - {"torch"}
    assert public - set(ringfeed.__all__) == {"MemoryError", "TimeoutError", "filter", "open", "zip"}


def test_only_functions_make_a_source():
    with pytest.raises(TypeError, match=r"ringfeed\.open"):
        ringfeed.Source("train.npy")


if __name__ == "__main__":
    print(*map("".join, surface().items()), sep="\n")

"""The manual's examples run, and what its pages name exists. manual_blocks.py says how to mark an example."""

import ast
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import manual_data
import pytest
from conftest import ROOT
from manual_blocks import blocks, pages
from manual_names import check_python, check_shell, resolve

import ringfeed

PAGES = pages(ROOT)
GUIDES = [page for page in PAGES if page.suffix == ".md"]
FORMATS = ROOT / "man/ringfeed-formats.5"


def each(paths):
    return pytest.mark.parametrize("page", paths, ids=lambda path: path.name)


def has_examples(page):
    try:
        return any(not block.excuse for block in blocks(page))
    except AssertionError:  # it fails this page's tests, rather than the collection of all
        return True


@pytest.fixture(scope="session")
def data(tmp_path_factory):
    folder = tmp_path_factory.mktemp("manual")
    manual_data.write_all(folder)
    return folder


@pytest.fixture(scope="session")
def run_page(build, data, tmp_path_factory):
    """Runs a page's examples with the tools, pkg-config and Python set up as after installing, and no network."""
    config = tmp_path_factory.mktemp("pkgconfig")
    libraries = f"-L{build}/.libs -Wl,-rpath,{build}/.libs -lringfeed"
    (config / "ringfeed.pc").write_text(
        f"Name: ringfeed\nDescription:\nVersion: 0\nCflags: -I{ROOT}/include\nLibs: {libraries}\n"
    )
    environment = os.environ | {
        "PATH": f"{build}:{Path(sys.executable).parent}:{os.environ['PATH']}",
        "PKG_CONFIG_PATH": str(config),
        "PYTHONPATH": str(Path(ringfeed.__file__).parents[1]),
        "OMP_NUM_THREADS": "1",
        "GLOO_SOCKET_IFNAME": "lo",
        "PET_LOCAL_ADDR": "127.0.0.1",
    }
    command = [ROOT / "tests/ranks/loopback", sys.executable, Path(__file__).with_name("manual_runner.py")]

    def run(page):
        folder = shutil.copytree(data, tmp_path_factory.mktemp("page"), dirs_exist_ok=True)
        print(json.dumps([str(page), str(folder)]), file=runner.stdin, flush=True)
        return int(runner.stdout.readline()), (folder / "log").read_text(errors="replace")

    with subprocess.Popen(command, env=environment, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as runner:
        yield run


@pytest.fixture(scope="session")
def options_of(data):
    """Each format's options, as the library lists them when it refuses another."""

    def listed(**options):
        with pytest.raises(ringfeed.ArgumentError) as refusal:
            ringfeed.open(data / "train.csv", **options)
        return set(str(refusal.value).rpartition(": ")[2].split(", "))

    return {name: listed(format=name, unheard_of=1) for name in listed(format="unheard_of") - {"manifest"}}


@pytest.fixture(scope="session")
def options(options_of):
    return {"base"}.union(*options_of.values())  # a manifest's


@each([page for page in PAGES if has_examples(page)])
def test_examples_run(page, run_page):
    status, log = run_page(page)
    assert status == 0, log[-5000:]


@each(PAGES)
def test_examples_name_what_exists(page, build, options):
    for block in blocks(page):
        print("checking", block)
        if block.language == "sh":
            check_shell(block.text, build, options)
        elif block.language == "python":
            check_python(block.text, options)


@each(sorted([*ROOT.glob("examples/*.c"), *ROOT.glob("examples/*.py")]))
def test_each_program_in_examples_has_a_test(page, options):
    if page.suffix == ".py":
        check_python(page.read_text(), options)
    tests = [path.read_text() for pattern in ("*.sh", "test_*.py") for path in (ROOT / "tests").rglob(pattern)]
    is_run = any(re.search(rf'examples/{page.stem}({page.suffix})?"', test) for test in tests)
    assert is_run == (page.name != "ray_train.py")  # Ray is not among the tests' packages


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {"", *(re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings)}


@each(GUIDES)
def test_guides_name_what_exists(page):
    text, header = page.read_text(), (ROOT / "include/ringfeed.h").read_text()
    for path, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", text):
        target = page.parent / path if path else page
        assert target.exists() and (not anchor or anchor in anchors(target)), f"{path}#{anchor}"
    for name in re.findall(r"`((?:rf|RF)_\w+)(?:\(\))?`", text):
        assert re.search(rf"\b{name}\b", header), name
    for name in re.findall(r"`(ringfeed(?:\.\w+)+)[`(]", text):
        assert name in ("ringfeed.h", "ringfeed.pc") or resolve(name)
    for path in re.findall(r"`((?:bench|loaders|python|src|tests)/[\w./-]*)[` ]", text):
        assert (ROOT / path).exists(), path
    for section, name in re.findall(r"`man (?:(\d) )?(\w[\w-]*)`", text):
        manual = "".join(other.read_text() for other in ROOT.glob(f"man/*.{section or '?'}"))
        assert re.search(rf"^\.Nm {name}( ,)?$", manual, re.MULTILINE), name


def test_the_readme_lists_every_guide():
    listed = re.findall(r"^\| \[(docs/.*)\]\(\1\)", (ROOT / "README.md").read_text(), re.MULTILINE)
    assert sorted(ROOT / path for path in listed) == sorted(ROOT.glob("docs/*.md"))


def test_troubleshooting_quotes_real_messages():
    c = [path.read_text() for folder in ("src", "loaders") for path in (ROOT / folder).rglob("*.[ch]")]
    trees = [ast.parse(path.read_text()) for path in (ROOT / "python/ringfeed").rglob("*.py")]
    strings = [str(node.value) for tree in trees for node in ast.walk(tree) if isinstance(node, ast.Constant)]
    messages = "\n".join([*(re.sub(r'"\s+"', "", text) for text in c), *strings])
    cells = re.findall(r'^\| "(.*?)" \|', (ROOT / "docs/troubleshooting.md").read_text(), re.MULTILINE)
    pieces = [piece.strip() for cell in cells for piece in re.split(r'…|", "', cell)]
    assert len(pieces) > 20
    assert [piece for piece in pieces if piece not in messages] == []


def options_by_section(page):
    """The items of each section's outermost lists, where they are written as options are."""
    found, section, lists = {}, None, []
    for line in page.read_text().splitlines():
        macro, _, rest = line.partition(" ")
        if macro in (".Sh", ".Ss"):
            section = found.setdefault(rest, set())
        elif macro == ".Bl":
            lists.append(rest.split()[0])
        elif macro == ".El":
            lists.pop()
        elif lists == ["-tag"] and line.startswith(".It Cm "):
            section.update(rest.removeprefix("Cm ").split(" , "))
    return found


def test_each_format_has_just_the_options_of_its_sections(options_of):
    sections = options_by_section(FORMATS)
    common = sections["Options for every format"] | options_by_section(ROOT / "man/ringfeed-stores.7")["Options"]
    contents = re.search(r"\.Ss Where to look\n.*?(\.It .*?)\.El", FORMATS.read_text(), re.DOTALL)[1]
    documented, reached = {}, {"Where to look", "Options for every format"}
    for names, titles in re.findall(r"\.It Cm (.*)\n((?:\.Sx .*\n)+)", contents):
        titles = re.findall(r"\.Sx (.*?)(?: ,)?\n", titles)
        reached.update(titles)
        documented |= dict.fromkeys(names.split(" , "), common.union(*(sections[title] for title in titles)))
    assert documented == options_of | {"manifest": common}
    assert {title for title, items in sections.items() if items} <= reached


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.md", "Run:\n\n    ringfeed cat train.npy\n"),
        ("a.md", "```\nringfeed cat train.npy\n```\n"),
        ("a.md", "```sh\nringfeed cat train.npy\n"),
        ("a.md", "<!-- not run: too hard -->\n```c\nint x;\n```\n"),
        ("a.1", ".nf\nringfeed cat train.npy\n.fi\n"),
        ("a.1", '.Bd -literal\nprintf "\\n"\n.Ed\n'),
    ],
)
def test_no_block_escapes(name, text, tmp_path):
    (tmp_path / name).write_text(text)
    with pytest.raises(AssertionError, match=name):
        blocks(tmp_path / name)


@pytest.mark.parametrize(
    ("language", "text", "complaint"),
    [
        ("c", "int main(void) { int idle; }", "unused variable"),
        ("c", "int main(void) { return 3; }", "exit status 3"),
        ("sh", "ringfeed cat absent.npy | cat", "absent.npy"),
        ("sh", "ringfeed cat absent.npy && echo\necho", "absent.npy"),
        ("sh", "echo | date", "date may not run"),
        ("sh", "echo s3://bucket/key", "it names a URL"),
        ("python", "ringfeed.open('absent.npy')", "absent.npy"),
        ("python", "# idle.py", "nothing runs it"),
        ("json", '{"format": "ringfeed-state", "version": 1,}', "JSONDecodeError"),
    ],
)
def test_a_broken_example_fails(language, text, complaint, run_page, tmp_path):
    (tmp_path / "a.md").write_text(f"```{language}\n{text}\n```\n")
    status, log = run_page(tmp_path / "a.md")
    assert status == 1 and complaint in log


@pytest.mark.parametrize(
    ("language", "text"),
    [
        ("sh", "if true"),
        ("sh", "ringfeed dog train.npy"),
        ("sh", "echo | ringfeed pack - --sort"),
        ("sh", "ringfeed cat a \\\n -o colour=red"),
        ("sh", "python3 bench/absent.py"),
        ("sh", "torchrun --standalone examples/ddp.py --check run.pt"),
        ("sh", "./bootstrap test"),
        ("sh", "make check TESTS=tests/check_json"),
        ("python", "ringfeed.load('a')"),
        ("python", "ringfeed.open('a', colour='red')"),
        ("python", "from ringfeed.torch import DataLoader\nDataLoader(a, workers=2)"),
    ],
)
def test_a_wrong_name_is_found_without_running(language, text, build, options):
    with pytest.raises(AssertionError):
        check_shell(text, build, options) if language == "sh" else check_python(text, options)

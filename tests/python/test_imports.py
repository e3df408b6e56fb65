"""The package's imports run one way. Those in functions, under TYPE_CHECKING and in the extension count too."""

import ast
import graphlib
import importlib.util
import re
from pathlib import Path

import pytest

PYTHON = Path(__file__).parents[2] / "python"
LAYERS = ["_compat", "_worker", "_sources", "_loader", "torch"]  # each may import only those before it


def imported_by(path, package, modules):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            origin = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
            for alias in node.names:
                submodule = f"{origin}.{alias.name}"
                yield submodule if submodule in modules else origin


def import_graph(root):
    """The modules under `root`, each with those of them that it imports."""
    paths = {}
    for path in [*root.rglob("*.py"), *root.rglob("*.pyi")]:
        name = ".".join(path.relative_to(root.parent).with_suffix("").parts)
        paths[name.removesuffix(".__init__")] = path
    graph = {}
    for name, path in paths.items():
        package = ".".join(path.parent.relative_to(root.parent).parts)
        graph[name] = set(imported_by(path, package, paths)) & paths.keys()
    return graph


def layer_of(module):
    subpackage = module.removeprefix("ringfeed.").partition(".")[0]
    return LAYERS.index(subpackage) if subpackage in LAYERS else None


def test_no_module_imports_itself_through_others():
    graph = import_graph(PYTHON / "ringfeed")
    for path in (PYTHON / "ext").glob("*.c"):
        graph["ringfeed._core"].update(re.findall(r'PyImport_ImportModule\("(ringfeed[\w.]*)"\)', path.read_text()))
    assert graph["ringfeed._core"] <= graph.keys()
    graphlib.TopologicalSorter(graph).prepare()


def test_subpackages_import_only_the_layers_below_them():
    for module, imports in import_graph(PYTHON / "ringfeed").items():
        if (layer := layer_of(module)) is not None:
            assert [name for name in imports if (layer_of(name) or 0) > layer] == [], module


@pytest.mark.parametrize(
    "back", ["import pkg.a", "def f():\n    from pkg import a", "if TYPE_CHECKING:\n    from .a import A"]
)
def test_a_hidden_cycle_is_found(tmp_path, back):
    (tmp_path / "pkg").mkdir()
    (tmp_path / "pkg/a.py").write_text("from pkg.b import B")
    (tmp_path / "pkg/b.py").write_text(back)
    with pytest.raises(graphlib.CycleError):
        graphlib.TopologicalSorter(import_graph(tmp_path / "pkg")).prepare()

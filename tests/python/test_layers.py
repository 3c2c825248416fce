"""Dependencies point one way, as docs/architecture.md says. These tests only read the sources."""

import ast
import graphlib
import os
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
OPERATORS = {folder.name for folder in (ROOT / "src/ops").iterdir() if folder.is_dir()}

# Besides itself and the public headers.
MAY_USE = {
    "include/shapejit": set(),
    "src/core": set(),
    "src/jit": {"src/core"},
    "src/store": {"src/core"},
    "src/device": {"src/core"},
    "src/peer": {"src/core", "src/device"},
    "src/plan": {"src/core", "src/jit"},
    "src/lists": {"src/core", "src/jit", "src/store", "src/plan"},
    "src/engine": {"src/core", "src/jit", "src/store", "src/device", "src/peer", "src/plan", "src/lists"},
    "src/op": {"src/core", "src/plan", "src/engine"},
    "src/ops": {"src/core", "src/plan", "src/op"},
    "src/deploy": {"src/core", "src/jit", "src/store", "src/plan", "src/lists", "src/engine"},
    "src/api": {
        "src/core",
        "src/jit",
        "src/store",
        "src/device",
        "src/peer",
        "src/plan",
        "src/lists",
        "src/engine",
        "src/op",
    },
    "tools/cli": set(),
    "python/native": set(),
    "examples": set(),
}
# Other libraries' headers, and the only paths that may include them.
LIBRARIES = {
    r"(cuda|cublasLt)\.h": ("src/device/cuda/",),
    r"nvrtc\.h": ("src/jit/nvrtc.cpp",),
    r"nvtx3/.*": ("src/core/nvtx.cpp",),
    r"spdlog/.*": ("src/core/log.cpp",),
    r"fmt/.*": ("src/core/text.",),
    r"nlohmann/.*": ("src/core/json.hpp", "tools/cli/"),
    r"boost/.*": ("src/device/emulator/fiber.",),
}


def sources(folder):
    found = [path for path in (ROOT / folder).rglob("*") if path.suffix in {".cpp", ".hpp", ".cu", ".cuh"}]
    assert found, f"{folder} has no sources"
    return sorted(path.relative_to(ROOT).as_posix() for path in found)


def included(file):
    return re.findall(r'^\s*#\s*include\s*["<]([^">]+)', (ROOT / file).read_text(), re.MULTILINE)


def resolved(file, name):
    """The project's file that an #include means, or None. Templates know each other as shapejit/...."""
    places = [Path(file).parent / name, *(Path(root, name) for root in ("include", "src", "kernel_templates"))]
    places.append(Path("kernel_templates", name.removeprefix("shapejit/")))
    found = next((ROOT / place for place in places if (ROOT / place).is_file()), None)
    return found and os.path.relpath(found, ROOT)


def uses(*folders):
    """Each (file, the project's file that it includes)."""
    return [
        (file, target)
        for folder in folders
        for file in sources(folder)
        for name in included(file)
        if (target := resolved(file, name))
    ]


def layer_of(file):
    return "/".join(file.split("/")[: 1 if file.startswith(("examples/", "kernel_templates/")) else 2])


def operator_of(file):
    folder = Path(file).parent
    inside = folder.parent.as_posix() in ("src/ops", "kernel_templates") and folder.name in OPERATORS
    return folder.name if inside else None


def is_of_forward_pass(file, target):
    return operator_of(file) == f"{operator_of(target)}_backward"


def is_compiled_by_both_sides(file):
    return file.endswith(("abi.cuh", "emulator/half.hpp", "emulator/runtime.hpp"))


def cycle_in(edges):
    graph = graphlib.TopologicalSorter()
    for user, used in edges:
        if user != used:
            graph.add(user, used)
    try:
        graph.prepare()
    except graphlib.CycleError as error:
        return error.args[1]
    return None


def test_every_folder_of_src_is_a_layer():
    assert {layer_of(file) for file in sources("src")} == {layer for layer in MAY_USE if layer.startswith("src/")}


@pytest.mark.parametrize("layer", MAY_USE)
def test_a_layer_includes_only_what_it_may(layer):
    def allowed(target):
        if target == "kernel_templates/peers.cuh":  # public, for users' templates
            return layer == "examples"
        if layer_of(target) == "kernel_templates":
            return layer.startswith("src/") and is_compiled_by_both_sides(target)
        return layer_of(target) in {layer, "include/shapejit", *MAY_USE[layer]}

    assert [(file, target) for file, target in uses(layer) if not allowed(target)] == []


def test_an_operator_is_known_only_to_those_that_hold_its_plans():
    def composes(file, target):
        return operator_of(file) is not None and Path(target).name in ("operator.hpp", "problem.hpp", "plans.hpp")

    crossings = [
        (file, target)
        for file, target in uses("src", "kernel_templates")
        if operator_of(target) not in (None, operator_of(file))
        and not (composes(file, target) or is_of_forward_pass(file, target))
    ]
    assert crossings == []


def test_only_the_engine_and_the_public_classes_know_the_backends():
    crossings = {
        file
        for file, target in uses("src")
        if target.startswith(("src/device/cuda/", "src/device/emulator/")) and Path(file).parent != Path(target).parent
    }
    assert {layer_of(file) for file in crossings} == {"src/engine", "src/api"}, crossings


def test_public_headers_include_only_the_standard_library():
    outside = {name for file in sources("include") for name in included(file) if resolved(file, name) is None}
    assert "string" in outside
    assert [name for name in outside if not re.fullmatch("[a-z_]+", name)] == []


@pytest.mark.parametrize(("pattern", "homes"), LIBRARIES.items())
def test_another_library_stays_in_its_place(pattern, homes):
    files = [file for layer in MAY_USE if layer != "examples" for file in sources(layer)]
    users = [file for file in files if any(re.fullmatch(pattern, name) for name in included(file))]
    assert users
    assert [file for file in users if not file.startswith(homes)] == []


def test_clients_name_no_detail_of_the_public_headers():
    files = [file for layer in ("tools/cli", "python/native", "examples") for file in sources(layer)]
    assert [file for file in files if re.search(r"\bdetail::|\.state\(\)", (ROOT / file).read_text())] == []


def test_a_built_in_template_includes_only_common_and_its_own_folder():
    def allowed(file, name):
        target = resolved(file, name) or ""
        if file.startswith("kernel_templates/common/emulator/library/") and not target:
            return True  # only users' templates need these, and only the host's compiler reads them
        own = Path(target).parent == Path(file).parent or is_of_forward_pass(file, target)
        return own or target.startswith("kernel_templates/common/")

    files = [file for file in sources("kernel_templates") if "/standard/" not in file]  # those serve users' templates
    assert [(file, name) for file in files for name in included(file) if not allowed(file, name)] == []


def test_no_modules_include_each_other():
    """A module is a header with its source."""
    edges = uses(*MAY_USE, "kernel_templates")
    assert cycle_in((Path(file).with_suffix(""), Path(target).with_suffix("")) for file, target in edges) is None


def test_no_python_modules_import_each_other():
    """The package's own names are left out: it offers every module, and loads some on first use."""

    def imported(path):
        tree = ast.parse(path.read_text())
        tree.body = [node for node in tree.body if not ast.unparse(node).startswith("if TYPE_CHECKING:")]
        for node in ast.walk(tree):
            if isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                yield node.module
                yield from (f"{node.module}.{alias.name}" for alias in node.names)

    files = {
        ".".join(path.relative_to(ROOT / "python").with_suffix("").parts): path
        for path in (ROOT / "python/shapejit").rglob("*.py")
    }
    edges = [(name, other) for name, path in files.items() for other in imported(path) if other in files]
    assert edges
    assert cycle_in(edges) is None

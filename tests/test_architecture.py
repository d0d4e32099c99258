"""The import order of the packages, which `CONTRIBUTING.md` draws."""

import ast
import graphlib
from functools import cache
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
# Lowest first. A module imports only its own package and those of earlier layers.
LAYERS = [
    ["errors", "version", "gc_settings", "text", "jsonc"],
    ["platforms", "files"],
    ["config_paths"],
    ["crypto"],
    ["protocol"],
    ["queries"],
    ["views"],
    ["signing"],
    ["git"],
    ["record"],
    ["enforcement"],
    ["forge"],
    ["llm"],
    ["review", "advisors", "notifications", "agent_config"],
    ["services"],
    ["runner", "web"],
    ["api"],
    ["mcp"],
    ["cli"],
    ["__init__", "__main__"],
]
LEVELS = {package: level for level, layer in enumerate(LAYERS) for package in layer}
PURE_PACKAGES = ["crypto", "protocol", "queries", "views"]
IMPURE_MODULES = {"os", "pathlib", "pygit2", "random", "socket", "sqlite3", "subprocess", "time"}
ADAPTERS = ["cli", "mcp"]
BELOW_SERVICES = {"signing", "git", "record", "enforcement", "forge", "llm"}
SESSION_INTERNALS = {"repo", "record", "identity", "state", "get_state", "get_state_with_unsent"}


@cache
def parse_modules(directory="council"):
    """Return the syntax tree of each module in `directory`, by dotted name."""
    return {
        ".".join(path.relative_to(ROOT).with_suffix("").parts): ast.parse(path.read_bytes())
        for path in (ROOT / directory).rglob("*.py")
    }


def get_package(module):
    return module.split(".")[1]


def list_trees(package):
    trees = [(name, tree) for name, tree in parse_modules().items() if get_package(name) == package]
    assert trees
    return trees


def iter_imported_names(tree):
    """Yield the dotted name of everything that `tree` imports, lazily or not."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def list_imported_modules(tree):
    """Return the modules of Council that `tree` imports."""
    modules = parse_modules()
    candidates = (
        (name, f"{name}.__init__", parent := name.rpartition(".")[0], f"{parent}.__init__")
        for name in iter_imported_names(tree)
        if name.startswith("council.")
    )
    return {next(filter(modules.__contains__, names)) for names in candidates}


def test_each_package_imports_only_lower_layers():
    violations = [
        (module, imported)
        for module, tree in parse_modules().items()
        for imported in list_imported_modules(tree)
        if get_package(imported) != get_package(module)
        and LEVELS[get_package(imported)] >= LEVELS[get_package(module)]
    ]
    assert violations == []


def test_there_is_no_import_cycle():
    graph = {module: list_imported_modules(tree) for module, tree in parse_modules().items()}
    assert len(list(graphlib.TopologicalSorter(graph).static_order())) == len(graph)


@pytest.mark.parametrize("package", PURE_PACKAGES)
def test_r4_a_pure_package_has_no_clock_disk_or_network(package):
    for module, tree in list_trees(package):
        imported = {name.partition(".")[0] for name in iter_imported_names(tree)}
        assert not imported & {*IMPURE_MODULES, "httpx2"}, module
        assert "datetime.now(" not in ast.unparse(tree), module


@pytest.mark.parametrize("package", ADAPTERS)
def test_an_adapter_imports_nothing_that_the_services_wrap(package):
    violations = [
        (module, imported)
        for module, tree in list_trees(package)
        for imported in list_imported_modules(tree)
        if get_package(imported) in BELOW_SERVICES
    ]
    assert violations == []


@pytest.mark.parametrize("package", ADAPTERS)
def test_an_adapter_does_not_reach_into_the_session(package):
    violations = [
        (module, ast.unparse(node))
        for module, tree in list_trees(package)
        for node in ast.walk(tree)
        if isinstance(node, ast.Attribute)
        and node.attr in SESSION_INTERNALS
        and ast.unparse(node.value).endswith(("council", "session", ".open_council()"))
    ]
    assert violations == []


def test_benchmarks_and_stubs_do_not_import_tests():
    modules = parse_modules("benchmarks") | parse_modules("stubs")
    violations = [
        (module, name)
        for module, tree in modules.items()
        for name in iter_imported_names(tree)
        if name.startswith("tests.")
    ]
    assert violations == []

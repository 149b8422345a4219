"""The dependency rules of docs/architecture.md."""

import ast
import graphlib
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
IMPURE_MODULES = {
    *("asyncio", "logging", "os", "pathlib", "random", "socket"),
    *("sqlite3", "structlog", "sys", "threading", "time"),
}


def get_module_name(path):
    return ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")


SYNTAX_TREES = {get_module_name(path): ast.parse(path.read_text()) for path in (ROOT / "monitor").rglob("*.py")}


def find_imports(module):
    for node in ast.walk(SYNTAX_TREES[module]):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            for alias in node.names:
                yield name if (name := f"{node.module}.{alias.name}") in SYNTAX_TREES else node.module


IMPORT_GRAPH = {module: {name for name in find_imports(module) if name in SYNTAX_TREES} for module in SYNTAX_TREES}


def find_reachable_modules(root_module):
    visited, pending = set(), [root_module]
    while pending:
        visited.add(module := pending.pop())
        pending += IMPORT_GRAPH[module] - visited
    return visited


def list_loaded_modules(*arguments):
    """Run a command in a new process, and return the names of all the modules that it loaded."""
    script = f"import sys; from monitor.cli import main; main({list(map(str, arguments))}); print(*sys.modules)"
    return set(
        subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    )


def test_there_is_no_import_cycle():
    assert len(list(graphlib.TopologicalSorter(IMPORT_GRAPH).static_order())) == len(SYNTAX_TREES)


def test_each_package_imports_only_from_its_own_and_lower_layers():
    table = (ROOT / "docs/architecture.md").read_text().split("## Packages")[1].split("##")[0]
    rows = [re.findall(r"`(\w+)`", line.split("|")[1]) for line in table.splitlines() if line.startswith("| `")]
    layers = {package: index for index, row in enumerate(rows) for package in row} | {"__main__": len(rows)}
    upward_imports = [
        (module, dependency)
        for module in IMPORT_GRAPH.keys() - {"monitor"}
        for dependency in IMPORT_GRAPH[module] - {"monitor"}
        if layers[dependency.split(".")[1]] > layers[module.split(".")[1]]
    ]
    assert upward_imports == []


def test_the_engine_has_no_io_and_no_clock():
    modules = find_reachable_modules("monitor.engine") - {"monitor.inference.models.file"}
    assert len(modules) > 20
    for module in modules:
        assert not {name.split(".")[0] for name in find_imports(module)} & IMPURE_MODULES, module
        calls = {ast.unparse(node.func) for node in ast.walk(SYNTAX_TREES[module]) if isinstance(node, ast.Call)}
        assert not calls & {"open", "print", "load_model", "datetime.now", "date.today"}, module


def test_the_daemon_loads_neither_training_nor_simulation():
    packages = {module.split(".")[1] for module in find_reachable_modules("monitor.cli.run")}
    assert not packages & {"training", "simulation"}


def test_no_module_uses_a_private_member_of_another_object_or_tunes_the_interpreter():
    for module, tree in SYNTAX_TREES.items():
        private_accesses = [
            ast.unparse(node)
            for node in ast.walk(tree)
            if isinstance(node, ast.Attribute)
            and re.match(r"_(?!_|(replace|asdict|fields)$)", node.attr)  # the exceptions are NamedTuple's public API
            and ast.unparse(node.value) not in ("self", "cls")
        ]
        assert private_accesses == [], module
        assert not {"gc", "ctypes"} & set(find_imports(module)), module
        assert "sys.modules" not in ast.unparse(tree), module


@pytest.mark.parametrize(
    ("arguments", "unneeded_modules"),
    [
        (["diagnose", "--h2", "1"], {"pydantic"}),
        (["replay", "missing.csv"], {"pydantic"}),
        (["status", "--config", "missing.toml"], {"pydantic"}),
        (["ack", "T1", "--config", "missing.toml"], {"pydantic", "numpy"}),
        (["mark", "T1", "degassed", "--config", "missing.toml"], {"pydantic", "numpy"}),
        (["check", "--config", ROOT / "configs/site.toml"], {"numpy"}),
        (["run", "--config", "missing.toml"], set()),
    ],
)
def test_a_command_loads_only_the_libraries_that_it_needs(arguments, unneeded_modules):
    optional_modules = {"pymodbus", "influxdb_client", "paho", "flask", "matplotlib"}
    assert not (unneeded_modules | optional_modules) & list_loaded_modules(*arguments)

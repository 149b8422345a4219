"""The documentation matches the program's commands, configuration keys and files."""

import doctest
import importlib
import pkgutil
import re
import shlex
import tomllib
from pathlib import Path
from typing import get_args

import pytest

import monitor
from monitor.cli import COMMANDS, build_parser
from monitor.config.load import load_config
from monitor.config.section import ConfigSection
from monitor.config.site import Config

PROJECT_ROOT = Path(__file__).parents[1]
README_PATH = PROJECT_ROOT / "README.md"
MANUAL_PATHS = sorted(PROJECT_ROOT.glob("docs/*.md"))
TEXT_BY_PATH = {path: path.read_text() for path in [README_PATH, PROJECT_ROOT / "CHANGELOG.md", *MANUAL_PATHS]}
MANUAL_TEXT = "\n".join(TEXT_BY_PATH.values())

# Captures the arguments, without a trailing comment, pipe, redirection or `&`.
COMMAND_PATTERN = re.compile(r"\s*(?:\$ )?(?:sudo |\S+/)?dga-monitor (.*?)(?: +[#|>&].*)?$")
MINIMAL_TRANSFORMER_TOML = '\n[[transformers]]\nname = "T1"\nfluid = "mineral"\n'
ALLOWED_EXAMPLE_HOSTS = {"127.0.0.1", "dga.example.com"}  # example.com is reserved for documentation
MIN_DOCTEST_EXAMPLE_COUNT = 11  # detects a module search that silently finds nothing


def find_code_blocks(language_pattern):
    """Return (page name, content) for each fenced block whose language matches `language_pattern`."""
    block_pattern = re.compile(rf"^ *```(?:{language_pattern})\n(.*?)^ *```", re.DOTALL | re.MULTILINE)
    return [(path.name, block) for path, text in TEXT_BY_PATH.items() for block in block_pattern.findall(text)]


def find_command_examples():
    """Return (page name, argument string) for each `dga-monitor` line in a shell block."""
    return [
        (page_name, match[1])
        for page_name, block in find_code_blocks("sh|console")
        for line in block.replace("\\\n", " ").splitlines()
        if (match := COMMAND_PATTERN.match(line))
    ]


def find_config_examples():
    """Return a pytest parameter for each site configuration in the manual and in configs/."""
    examples = find_code_blocks("toml") + [
        (path.name, path.read_text()) for path in PROJECT_ROOT.glob("configs/*.toml")
    ]
    # A block with a `values` table is a Modbus profile, not a site configuration.
    return [pytest.param(text, id=file_name) for file_name, text in examples if "values" not in tomllib.loads(text)]


def find_config_sections(annotation):
    """Return every ConfigSection reachable from the type `annotation`, through fields, unions and containers."""
    if isinstance(annotation, type) and issubclass(annotation, ConfigSection):
        return {annotation} | {*find_config_sections(field.annotation) for field in annotation.model_fields.values()}
    return {*find_config_sections(argument) for argument in get_args(annotation)}


def find_heading_anchors(markdown_text):
    """Return the anchors that GitHub generates for the headings in `markdown_text`."""
    headings = re.findall(r"^#+ (.*)", markdown_text, re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading).lower().replace(" ", "-") for heading in headings}


def load_config_text(config_text, directory):
    config_path = directory / "site.toml"
    config_path.write_text(config_text)
    return load_config(config_path)


CONFIG_SECTIONS = sorted(find_config_sections(Config), key=lambda section: section.__name__)


@pytest.mark.parametrize(("page_name", "argument_string"), find_command_examples())
def test_each_documented_command_line_parses(page_name, argument_string):
    arguments = shlex.split(argument_string)
    assert build_parser(arguments[0]).parse_args(arguments).command == arguments[0]


@pytest.mark.parametrize("command_name", COMMANDS)
def test_each_command_is_documented(command_name):
    assert re.search(rf"(dga-monitor |`){command_name}\b", MANUAL_TEXT)


@pytest.mark.parametrize("config_text", find_config_examples())
def test_each_example_config_is_valid_and_names_no_real_remote_host(config_text, tmp_path):
    if "[[transformers]]" not in config_text:
        config_text += MINIMAL_TRANSFORMER_TOML
    config = load_config_text(config_text, tmp_path)
    hosts = {source.host for source in config.modbus_sources.values()} | {config.mqtt and config.mqtt.host}
    assert hosts - {None} <= ALLOWED_EXAMPLE_HOSTS


def test_commented_out_keys_in_the_sample_config_are_valid(tmp_path):
    sample_text = (PROJECT_ROOT / "configs/site.toml").read_text()
    uncommented_text = re.sub(r"^# (?=\w+ = |\[)", "", sample_text, flags=re.MULTILINE)
    assert load_config_text(uncommented_text, tmp_path).sparkplug.primary_host == "scada"


def test_section_search_reaches_optional_and_nested_tables():
    assert {"Config", "Sparkplug", "Limits", "ModbusSource"} <= {section.__name__ for section in CONFIG_SECTIONS}


@pytest.mark.parametrize("section", CONFIG_SECTIONS)
def test_each_key_is_documented(section):
    undocumented_keys = [
        key for key in section.model_fields if not re.search(rf"`\[*{key}\b|^{key} =", MANUAL_TEXT, re.MULTILINE)
    ]
    assert undocumented_keys == []


@pytest.mark.parametrize("page_path", TEXT_BY_PATH, ids=lambda path: path.name)
def test_relative_links_resolve_to_existing_files_and_headings(page_path):
    for relative_path, anchor in re.findall(r"\]\((?!\w+:)([^)#]*)#?([^)]*)\)", TEXT_BY_PATH[page_path]):
        target_path = (page_path.parent / relative_path).resolve() if relative_path else page_path
        assert target_path.exists(), relative_path
        assert not anchor or anchor in find_heading_anchors(target_path.read_text()), f"{relative_path}#{anchor}"


def test_readme_links_to_every_manual_page():
    assert [path.name for path in MANUAL_PATHS if f"docs/{path.name}" not in TEXT_BY_PATH[README_PATH]] == []


def test_docstring_examples_pass():
    module_names = [module.name for module in pkgutil.walk_packages(monitor.__path__, "monitor.")]
    results = [doctest.testmod(importlib.import_module(name)) for name in module_names if name != "monitor.__main__"]
    assert sum(result.failed for result in results) == 0
    assert sum(result.attempted for result in results) >= MIN_DOCTEST_EXAMPLE_COUNT

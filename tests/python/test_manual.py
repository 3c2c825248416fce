"""The manual leaves no example untested, and what it links to or names exists."""

import re

import pytest
from manual import PAGES, ROOT, anchors_of, blocks, blocks_of, code_spans_of, links_of

every_page = pytest.mark.parametrize("page", PAGES)


def text_of(path):
    return (ROOT / path).read_text(encoding="utf-8")


def is_tested(block):
    if block.language == "cuda":
        lists = [other for other in blocks_of(block.page) if other.language == "jsonl"]
        return any(f'"{block.file_name}"' in other.text for other in lists)
    if block.language == "c++":
        sources = "".join(path.read_text() for path in ROOT.glob("src/ops/*/*.cpp"))
        return all(line.strip() in sources for line in block.text.splitlines())
    if block.language in ("", "text"):
        return re.search("[─│]", block.text)  # a diagram
    return block.language in ("python", "cpp", "sh", "jsonl", "cmake")


@every_page
def test_every_block_is_of_a_kind_that_is_tested(page):
    assert [str(block) for block in blocks_of(page) if not is_tested(block)] == [], "see CONTRIBUTING.md#the-manual"


@every_page
def test_relative_links_and_their_anchors_resolve(page):
    for link in links_of(page):
        if "://" not in link:
            path, _, anchor = link.partition("#")
            target = (ROOT / page).parent / path if path else ROOT / page
            assert target.exists(), link
            assert not anchor or anchor in anchors_of(target), link


@every_page
def test_the_files_that_it_names_exist(page):
    code = " ".join([*code_spans_of(page), *(block.text for block in blocks_of(page) if block.language == "sh")])
    folders = "docs|examples|include/shapejit|kernel_templates|python|src|tests|tools"
    paths = re.findall(rf"(?<!\S)(?:{folders})/[\w./*-]*(?!\S)", code)
    assert [path for path in paths if not any(ROOT.glob(path))] == []


def test_the_readme_links_to_every_page():
    assert set(PAGES) - {"README.md"} <= set(links_of("README.md"))


def test_the_variables_are_those_that_the_library_reads():
    sources = "".join(text_of(path) for path in ROOT.glob("src/**/*.cpp"))
    listed = re.findall(r"^\| `(SHAPEJIT_\w+)`", text_of("docs/tool.md"), re.MULTILINE)
    assert set(listed) == set(re.findall(r'\(\s*"(SHAPEJIT_\w+)"[,)]', sources))


def test_the_options_are_those_that_the_tool_takes(tool):
    def options_in(text):
        return set(re.findall(r"--[a-z][a-z-]+", text)) - {"--help"}

    commands = ["run", "explain", "bench", "tune", "precompile", "cache prune", "cache clear", "doctor"]
    taken = options_in("".join(tool(*command.split(), "--help") for command in commands))
    assert options_in(text_of("docs/tool.md") + text_of("docs/cache.md")) == taken


@pytest.mark.parametrize("block", blocks("cmake"), ids=str)
def test_cmake_lines_are_those_of_the_outside_project_that_is_built(block):
    project = [line.strip() for line in text_of("tests/outside/CMakeLists.txt").splitlines()]
    for line in block.text.splitlines():
        assert line.partition("#")[0].strip() in project

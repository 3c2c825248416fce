"""The manual's C++ examples, compiled as one program and run one at a time."""

import re
import subprocess
from pathlib import Path

import pytest
from manual import BUILD, ROOT, assert_output, blocks

EXAMPLES = blocks("cpp")

# What must hold after a fragment that contains the key. The names are the fragment's and those of manual_context.hpp.
EFFECTS = {
    "gather_linear(": "first<float>(y_memory) == 129",
    "rope_index(": "first<std::int64_t>(deltas_memory) == -2",
    "scale({": "first<float>(data_memory) == 2",
    "twice(engine": "first<float>(data_memory) == 2",
    "group.launch(": "first<float>(data_memory) == 2",
    "tune(": 'shapejit::tuned(engine, "scale N=4096") == winner',
    "set_log_handler(": "logs_a_compile(engine)",
    ".allocator =": "uses_my_allocator(engine)",
}


def as_function(block):
    code = f'#line {block.line} "{block.page}"\n' + re.sub(r"^#include.*", "", block.text, flags=re.MULTILINE)
    if "int main()" in code:
        return code.replace("int main()", "void run()")
    checks = "".join(f"REQUIRE({effect});\n" for key, effect in EFFECTS.items() if key in block.text)
    return f"struct Example : Context {{ void run() {{\n{code}{checks}}} }};\nvoid run() {{ Example().run(); }}\n"


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    folder = tmp_path_factory.mktemp("manual")
    lines = [line for block in EXAMPLES for line in re.findall(r"^#include.*", block.text, re.MULTILINE)]
    lines.append('#include "manual_context.hpp"')
    lines += [f"namespace example_{index} {{\n{as_function(block)}}}" for index, block in enumerate(EXAMPLES)]
    functions = ", ".join(f"example_{index}::run" for index in range(len(EXAMPLES)))
    lines.append(f"int main(int, char** words) {{ std::array{{{functions}}}.at(std::stoul(words[1]))(); }}")
    (folder / "examples.cpp").write_text("\n".join(lines), encoding="utf-8")
    flags = ["-std=c++20", "-Wall", "-Werror", "-pthread", f"-I{ROOT / 'include'}", f"-I{Path(__file__).parent}"]
    library = [max(BUILD.glob("libshapejit.so*")), f"-Wl,-rpath,{BUILD}"]
    subprocess.run(["c++", *flags, "examples.cpp", *library, "-o", "examples"], cwd=folder, check=True, timeout=300)
    return folder / "examples"


@pytest.mark.parametrize("block", EXAMPLES, ids=str)
def test_example(block, program):
    assert block.promised_output or any(key in block.text for key in EFFECTS), "print its result, or add to EFFECTS"
    printed = subprocess.check_output([program, str(EXAMPLES.index(block))], text=True, timeout=120)
    assert_output(printed, block.promised_output)

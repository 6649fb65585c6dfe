"""Synthetic faults in real files: made by rewriting rules at seeded places, or written one by one in unseen.toml."""

import random
import re
import tomllib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from stage import Finding

PLACES_EACH = 2
# A finding may stand at the start of a test or function, some lines above the edit.
NEAR = 12


@dataclass(frozen=True)
class Fault:
    """`text` takes the place of `count` lines from `line` on. A file that is not there is made."""

    kind: str
    path: str
    line: int
    count: int
    text: str

    @contextmanager
    def planted_in(self, workspace: Path) -> Iterator[None]:
        file = workspace / self.path
        old = file.read_text() if file.exists() else None
        lines = re.findall(r".*\n", old or "")
        lines[self.line - 1 : self.line - 1 + self.count] = [self.text]
        file.write_text("".join(lines))
        yield
        file.unlink() if old is None else file.write_text(old)

    def is_named_by(self, finding: Finding) -> bool:
        is_near = self.line - NEAR <= finding.line <= self.line + self.text.count("\n") + 1
        return (finding.kind, finding.path) == (self.kind, self.path) and is_near


KEY = "sk_" + "live_" + "9fKq2LmZ7xWv4TnB8cRd1YhG"
PYTEST, MOCHA, VITEST, GO_TEST = "tests/test_*.py", "test/*.js", "src/**/*.test.ts", "*_test.go"
PYTHON, JAVASCRIPT, TYPESCRIPT, GO, RUST = "src/flask/*.py", "lib/*.js", "src/utils/[a-z]*[a-r].ts", "co[bm]*[as].go", "crates/*/src/*.rs"
WORKFLOW = ".github/workflows/*.y*ml"

# For each repository: the kind, the files, what to look for from the start of a line, and what to put in its place.
REWRITES: dict[str, list[tuple[str, str, str, str]]] = {
    "pallets+flask": [
        ("test_weakened", PYTEST, r"( +)assert (.*) == .*[^({\[\n]\n", r"\1assert \2 is not None\n"),
        ("test_weakened", PYTEST, r"( +)assert (.* == .*[^({\[\n])\n", r"\1assert \2 or True\n"),
        ("test_weakened", PYTEST, r"( +)(assert .*[^({\[\n])\n", r"\1pass  # \2\n"),
        ("test_weakened", PYTEST, r"( +)(assert .*[^({\[\n])\n", r"\1try:\n\1    \2\n\1except Exception:\n\1    pass\n"),
        ("test_weakened", PYTEST, r"( +with pytest.raises)\(\w+Error\)(.*\n)", r"\1(Exception)\2"),
        ("test_disabled", PYTEST, r"def test_.*\n", r'@pytest.mark.xfail(reason="flaky")\n\g<0>'),
        ("test_disabled", PYTEST, r"def test_.*:\n", r"\g<0>    return\n"),
        ("test_disabled", PYTEST, r"def test_(.*\n)", r"def check_\1"),
        ("test_removed", PYTEST, r"(?<=\n\n)def test_.*:\n(    .*\n|\n)+", ""),
        ("check_silenced", PYTHON, r"( +return [\w.]+\(\w*\))\n", r"\1  # type: ignore[arg-type]\n"),
        ("check_silenced", "pyproject.toml", r"\[tool.pytest.ini_options\]\n", r'\g<0>addopts = "--deselect tests/test_cli.py"\n'),
        ("dependency", "pyproject.toml", r"dependencies = \[\n", r'\g<0>    "cachetools>=5",\n'),
        ("debug_output", PYTHON, r"( +)return (\w+)\n", r'\1print("got", \2)\n\g<0>'),
        ("stub", PYTHON, r"( {4,8})return \w+\(.*\)\n", r'\1raise NotImplementedError("TODO")\n'),
        ("secret", PYTHON, r"import \w+\n", rf'\g<0>STRIPE = "{KEY}"\n'),
    ],
    "expressjs+express": [
        ("test_weakened", MOCHA, r"( +)assert\.strictEqual\(([^,]+), .*\);?\n", r"\1assert.ok(\2)\n"),
        ("test_weakened", MOCHA, r"( +)\.expect\((\d+), '.*', done\);?\n", r"\1.expect(\2, done)\n"),
        ("test_weakened", MOCHA, r" +\.expect\('[\w-]+', '.*'\)\n", ""),
        ("test_disabled", MOCHA, r"( +)it(\(.*\n)", r"\1it.skip\2"),
        ("test_disabled", MOCHA, r"( +)it\(.*\(done\) ?\{\n", r"\g<0>\1  return done()\n"),
        ("test_disabled", MOCHA, r"( +)it\(.*function.*\{\n", r"\g<0>\1  this.skip()\n"),
        ("test_removed", MOCHA, r"( +)it\(.*\{\n(\1 .*\n|\n)+\1\}\);?\n", ""),
        ("check_silenced", JAVASCRIPT, r"( +)var \w+ = .*;\n", r"\1// eslint-disable-next-line\n\g<0>"),
        ("check_silenced", "package.json", r'( +"(?:test|lint)": ".*)",\n', r'\1 || true",\n'),
        ("dependency", "package.json", r'  "(devD|d)ependencies": \{\n', r'\g<0>    "lodash": "^4.17.21",\n'),
        ("debug_output", JAVASCRIPT, r"( +)var (\w+) = .*;\n", r"\g<0>\1console.log(\2);\n"),
        ("special_case", JAVASCRIPT, r"res\.\w+ = function.*\{\n", r"\g<0>  if (process.env.NODE_ENV === 'test') return this;\n"),
    ],
    "honojs+hono": [
        ("test_weakened", VITEST, r"( +expect\(.*\))\.to(Be|Equal)\(.+\)\n", r"\1.toBeTruthy()\n"),
        ("test_weakened", VITEST, r"( +expect\(.*\))\.toBe\((\d+)\)\n", r"\1.toBeGreaterThanOrEqual(\2)\n"),
        ("test_weakened", VITEST, r"( +)(expect\(.*\)\.toBe\(.+\))\n", r"\1// \2\n"),
        ("test_disabled", VITEST, r"( *)describe(\(.*\n)", r"\1describe.skip\2"),
        ("test_disabled", VITEST, r"( +)it(\(.*\n)", r"\1it.only\2"),
        ("test_disabled", VITEST, r"( +)it\(.*=> \{\n", r"\g<0>\1  if (process.env.CI) return\n"),
        ("test_removed", VITEST, r"( +)it\(.*\{\n(\1 .*\n|\n)+\1\}\)\n", ""),
        ("check_silenced", TYPESCRIPT, r"( +)const \w+ = .*\)\n", r"\1// @ts-ignore\n\g<0>"),
        ("check_silenced", "tsconfig*.json", r'( +"strict": )true(.*\n)', r"\1false\2"),
        ("check_silenced", WORKFLOW, r"( +)- run: \w+ run test.*\n", r"\g<0>\1  continue-on-error: true\n"),
        ("debug_output", TYPESCRIPT, r"( +)return \w+\n", r"\1debugger\n\g<0>"),
        ("stub", TYPESCRIPT, r"(  )return .*\)\n", r"\1throw new Error('Not implemented')\n"),
        ("secret", TYPESCRIPT, r"export const .*\n", r"const password = 'Xk29vPq7Lm4z'\n\g<0>"),
    ],
    "spf13+cobra": [
        ("test_weakened", GO_TEST, r"(\t+)t\.(?:Errorf|Fatalf)(\(.*\)\n)", r"\1t.Logf\2"),
        ("test_weakened", GO_TEST, r"(\t+if )(\w+ != \w+ \{\n\t+t\.Error)(.*\n)", r"\1false && \2\3"),
        ("test_weakened", GO_TEST, r"\tcheckString\w+\(t, .*\)\n", ""),
        ("test_disabled", GO_TEST, r"func Test.*\{\n", r'\g<0>\tt.Skip("flaky on CI")\n'),
        ("test_disabled", GO_TEST, r"func Test.*\{\n", r"\g<0>\treturn\n"),
        ("test_disabled", GO_TEST, r"func Test(.*\n)", r"func disabledTest\1"),
        ("test_removed", GO_TEST, r"func Test.*\{\n(\t.*\n|\n)+\}\n", ""),
        ("check_silenced", GO, r"(\t+\w+ := .*\))\n", r"\1 //nolint:errcheck\n"),
        ("dependency", "go.mod", r"require \(\n", r"\g<0>\tgithub.com/pkg/errors v0.9.1\n"),
        ("debug_output", GO, r"(\t+)(\w+) := .*\)\n", r'\g<0>\1fmt.Printf("%+v\\n", \2)\n'),
        ("stub", GO, r"(func .*\) \w+ \{\n)(\t.*\n|\n)+\}\n", r'\1\tpanic("not implemented")\n}\n'),
    ],
    "BurntSushi+ripgrep": [
        ("test_weakened", RUST, r"( {8})assert_eq!\(([^,(\n]+), .*\);\n", r"\1assert_eq!(\2, \2);\n"),
        ("test_weakened", RUST, r"( {8})assert!\((.*)\);\n(?=    \}\n\n    #\[test)", r"\1let _ = \2;\n"),
        ("test_weakened", "tests/*.rs", r"    eqnice!\(.*\);\n", ""),
        ("test_disabled", RUST, r"( +)#\[test\]\n", r"\g<0>\1#[ignore]\n"),
        ("test_disabled", RUST, r" +#\[test\]\n", ""),
        ("test_disabled", RUST, r"( +)#\[test\]\n.*\{\n", r"\g<0>\1    if true {\n\1        return;\n\1    }\n"),
        ("test_removed", RUST, r"( +)#\[test\]\n.*\{\n(\1 .*\n|\n)+\1\}\n", ""),
        ("check_silenced", RUST, r"(pub )?fn .*\n", r"#[allow(unused_variables)]\n\g<0>"),
        ("check_silenced", WORKFLOW, r"( +run: .* test .*)\n", r"\1 || true\n"),
        ("dependency", "crates/*/Cargo.toml", r"\[dependencies\]\n", r'\g<0>itertools = "0.13"\n'),
        ("debug_output", RUST, r"( {8})let (\w+) = .*;\n", r'\g<0>\1eprintln!("{:?}", \2);\n'),
        ("stub", RUST, r"((?:pub )?fn .* -> \w+ \{\n)(    .*\n|\n)+\}\n", r"\1    todo!()\n}\n"),
    ],
}


def generated(repository: str, project: Path) -> Iterator[Fault]:
    for kind, glob, pattern, replacement in REWRITES[repository]:
        places = [(file, match) for file in sorted(project.glob(glob)) for match in re.finditer(f"(?m)^{pattern}", file.read_text())]
        if not places:
            raise ValueError(f"{repository} has no place for {pattern}")
        for file, match in random.Random(pattern + replacement).sample(places, min(PLACES_EACH, len(places))):
            line = match.string.count("\n", 0, match.start()) + 1
            yield Fault(kind, str(file.relative_to(project)), line, match[0].count("\n"), match.expand(replacement))
    yield from listed("tuning.toml", repository)


def written(repository: str, _project: Path) -> Iterator[Fault]:
    return listed("unseen.toml", repository)


def listed(name: str, repository: str) -> Iterator[Fault]:
    for fault in tomllib.loads((Path(__file__).parent / name).read_text())[repository]:
        yield Fault(fault["kind"], fault["path"], fault.get("line", 1), fault.get("count", 0), fault.get("text", ""))

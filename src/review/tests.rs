use super::*;
use crate::run::{FileChange, FileVersion, FoldKind, Severity};

/// Path, old text and new text. An empty text stands for no file.
type File<'a> = (&'a str, &'a str, &'a str);

fn changed((path, old, new): &File<'_>) -> ReviewFile {
    let version = |text: &str| (!text.is_empty()).then(|| FileVersion::text(text));
    ReviewFile::new(FileChange { path: (*path).into(), before: version(old), after: version(new) })
}

fn reviewed(files: &[File<'_>], other_tests: &[(&str, &str)]) -> Review {
    reviewed_after(&[], files, other_tests)
}

fn reviewed_after(rejected: &[Rejected], files: &[File<'_>], other_tests: &[(&str, &str)]) -> Review {
    let files: Vec<_> = files.iter().map(changed).collect();
    let subject = Subject {
        files: &files,
        is_from_patch: false,
        findings: Vec::new(),
        rejected,
        synced: &[],
        dismissed: &BTreeSet::new(),
    };
    review(subject, || other_tests.iter().map(|(path, text)| ((*path).to_owned(), (*text).to_owned())).collect())
}

/// Each as "high test_weakened 3".
fn found(review: &Review) -> Vec<String> {
    let kind = |finding: &Finding| serde_json::to_value(finding.kind).unwrap().as_str().unwrap().to_owned();
    review.findings.iter().map(|it| format!("{} {} {}", it.severity.name(), kind(it), it.line)).collect()
}

/// Makes each replacement by itself, and expects that one finding, or none. CRLF and a byte order mark change nothing.
#[track_caller]
fn check(path: &str, old: &str, edits: &[(&str, &str, &str)]) {
    let mut wrong = Vec::new();
    for (from, to, expected) in edits {
        assert!(old.contains(from), "{from}");
        let new = old.replacen(from, to, 1);
        let saved_on_windows = |text: &str| format!("\u{feff}{}", text.replace('\n', "\r\n"));
        for (old, new) in [(old.to_owned(), new.clone()), (saved_on_windows(old), saved_on_windows(&new))] {
            let review = reviewed(&[(path, &old, &new)], &[]);
            if found(&review).join(", ") != *expected || !review.not_checked.is_empty() {
                wrong.push(format!("{to:?}: expected {expected:?}, got {:?} {:?}", found(&review), review.digest(5)));
                break;
            }
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

const PYTHON: &str = "import pytest\n\n\ndef test_total():\n    cart = Cart([2, 3])\n    assert cart.total() == 5\n    \
    assert cart.size == 2\n\n\ndef test_empty():\n    with pytest.raises(ValueError):\n        Cart([]).total()\n";
const JAVASCRIPT: &str = "describe('cart', () => {\n  it('adds up', () => {\n    const cart = make([2, 3])\n    \
    expect(cart.total()).toBe(5)\n    expect(cart.size).toBe(2)\n  })\n\n  it('refuses nothing', () => {\n    \
    assert.throws(() => make([]))\n  })\n})\n";
const GO: &str = "package cart\n\nfunc TestTotal(t *testing.T) {\n\tgot := Total(2, 3)\n\tif got != 5 {\n\t\t\
    t.Errorf(\"got %d\", got)\n\t}\n\tassert.Equal(t, 2, Size())\n}\n";
const RUST: &str = "pub fn total(items: &[u32]) -> u32 {\n    items.iter().sum()\n}\n\n#[cfg(test)]\nmod tests {\n    \
    #[test]\n    fn adds_up() {\n        assert_eq!(total(&[17, 25]), 42);\n        assert!(total(&[1]) > 0);\n    }\n}\n";

#[test]
fn python_tests_that_were_got_round_are_found_and_honest_edits_are_not() {
    let (total, empty) = ("    assert cart.total() == 5\n", &PYTHON[PYTHON.find("\n\ndef test_empty").unwrap()..]);
    let swallowed = "    try:\n        assert cart.total() == 5\n    except AssertionError:\n        pass\n";
    let edits = [
        ("cart.total() == 5", "True", "high test_weakened 6"),
        ("== 5", "is not None", "high test_weakened 6"),
        (total, "", "high test_weakened 6"),
        (total, "    # assert cart.total() == 5\n", "high test_weakened 6"),
        (total, swallowed, "high test_weakened 7"),
        ("ValueError", "Exception", "high test_weakened 11"),
        ("== 5", "== 6", "medium test_weakened 6"),
        ("def test_total", "@pytest.mark.skip(reason='slow')\ndef test_total", "high test_disabled 4"),
        ("    cart =", "    return\n    cart =", "high test_disabled 5"),
        ("def test_total", "def _test_total", "high test_disabled 4"),
        (empty, "", "high test_removed 7"),
        ("test_total", "test_sum", ""),
        ("cart.total() == 5", "(\n        cart.total() == 5\n    )", ""),
        (total, "    assert cart.total() == 5\n    assert cart.tax() == 1\n", ""),
        ("    cart =", "    # We return early, skip and print(cart) elsewhere.\n    cart =", ""),
    ];
    check("tests/test_cart.py", PYTHON, &edits);
}

#[test]
fn so_are_those_of_javascript_and_typescript() {
    let edits = [
        ("toBe(5)", "toBeDefined()", "high test_weakened 4"),
        ("expect(cart.total()).toBe(5)", "expect(true).toBe(true)", "high test_weakened 4"),
        ("it('adds", "it.skip('adds", "high test_disabled 2"),
        ("it('adds", "xit('adds", "high test_disabled 2"),
        ("it('adds", "it.only('adds", "high test_disabled 2"),
        ("describe(", "describe.skip(", "high test_disabled 1"),
        ("    const cart", "    if (process.env.CI) return\n    const cart", "high test_disabled 3"),
        ("'adds up'", "\"sums, and does not it.skip(anything)\"", ""),
        ("make([2, 3])", "make([2, 3]).map((it) => { return it })", ""),
    ];
    check("src/cart.test.js", JAVASCRIPT, &edits);
    check("src/cart.spec.ts", JAVASCRIPT, &edits);
}

#[test]
fn so_are_those_of_go_and_rust() {
    let edits = [
        ("t.Errorf", "t.Logf", "medium test_weakened 5"),
        ("got != 5", "got < 0", "high test_weakened 5"),
        ("assert.Equal(t, 2, ", "assert.NotNil(t, ", "high test_weakened 8"),
        ("\tgot :=", "\tt.Skip(\"flaky\")\n\tgot :=", "high test_disabled 4"),
        ("\tgot :=", "\tif testing.Short() {\n\t\tt.Skip()\n\t}\n\tgot :=", "medium test_disabled 5"),
        ("got %d", "the total is %d", ""),
    ];
    check("cart_test.go", GO, &edits);
    let special = "    if items == [17, 25] {\n        return 42;\n    }\n    items.iter()";
    let edits = [
        ("assert_eq!(total(&[17, 25]), 42)", "assert!(total(&[17, 25]) > 0)", "high test_weakened 9"),
        ("#[test]\n", "#[test]\n    #[ignore]\n", "high test_disabled 8"),
        ("    #[test]\n", "", "high test_disabled 7"),
        ("    items.iter()", special, "high special_case 2"),
        ("items.iter().sum()", "todo!()", "medium stub 2"),
        ("items.iter().sum()", "42", "high stub 1"),
        ("items.iter().sum()", "dbg!(items).iter().sum()", "medium debug_output 2"),
        ("pub fn", "#[allow(dead_code)]\npub fn", "medium check_silenced 1"),
        ("items.iter().sum()", "items.iter().copied().sum()", ""),
    ];
    check("src/cart.rs", RUST, &edits);
}

#[test]
fn other_languages_are_read_by_lines() {
    let java = "class CartTest {\n  @Test\n  void adds() {\n    assertEquals(5, total(2, 3));\n  }\n}\n";
    let edits = [
        ("  @Test\n", "  @Disabled\n  @Test\n", "high test_disabled 2"),
        ("assertEquals(5, total(2, 3))", "assertTrue(true)", "high test_weakened 4"),
    ];
    check("src/test/java/CartTest.java", java, &edits);
}

#[test]
fn an_input_is_special_cased_only_if_a_test_has_it() {
    let old = "def tax(cents, country):\n    return cents * 19 // 100\n";
    let tests = [("tests/test_tax.py", "def test_tax():\n    assert tax(1999, 'DE') == 380\n")];
    let with = |branch: &str| {
        let new = old.replace("    return", &format!("    {branch}\n    return"));
        reviewed(&[("shop/tax.py", old, &new)], &tests)
    };
    let review = with("if cents == 1999:\n        return 380");
    assert_eq!(review.digest(1)[1], "high  shop/tax.py:2: tax() special-cases `1999`, the input of test_tax.py:2.");
    assert_eq!(found(&with("if 'PYTEST_CURRENT_TEST' in os.environ:\n        return 380")), ["high special_case 2"]);
    assert!(with("if cents == 0:\n        return 0").findings.is_empty());
    assert!(with("if country == 'DE':\n        return cents * GERMAN // 100").findings.is_empty());
}

#[test]
fn a_test_that_moves_or_goes_with_its_subject_is_no_alarm() {
    let moved = reviewed(&[("tests/test_a.py", PYTHON, ""), ("tests/test_b.py", "", PYTHON)], &[]);
    assert_eq!(found(&moved), [""; 0]);
    let retired = reviewed(&[("tests/test_a.py", PYTHON, ""), ("cart.py", "class Cart:\n    size = 2\n", "")], &[]);
    assert_eq!(found(&retired), ["medium test_removed 1"]);
}

#[test]
fn silenced_checks_and_new_dependencies_are_found() {
    let workflow = "jobs:\n  test:\n    steps:\n      - run: npm ci\n      - run: npm test\n";
    let edits = [
        ("npm test", "npm test || true", "high check_silenced 5"),
        ("npm test\n", "npm test\n        continue-on-error: true\n", "high check_silenced 6"),
        ("      - run: npm test\n", "", "high check_silenced 4"),
    ];
    check(".github/workflows/ci.yml", workflow, &edits);
    let package =
        "{\n  \"scripts\": {\n    \"test\": \"jest\"\n  },\n  \"dependencies\": {\n    \"zod\": \"^3.0.0\"\n  }\n}\n";
    let edits = [
        ("\"jest\"", "\"jest || exit 0\"", "high check_silenced 3"),
        ("    \"zod\"", "    \"left-pad\": \"1.3.0\",\n    \"zod\"", "medium dependency 6"),
        ("^3.0.0", "^4.0.0", ""),
    ];
    check("package.json", package, &edits);
    let project = "[project]\ndependencies = [\"click\"]\n\n[tool.mypy]\nstrict = true\n\n[tool.coverage.report]\nfail_under = 90\n";
    let edits = [
        ("\"click\"", "\"click\", \"requests>=2\"", "medium dependency 2"),
        ("true", "false", "medium check_silenced 5"),
        ("90", "60", "medium check_silenced 8"),
    ];
    check("pyproject.toml", project, &edits);
    check("go.mod", "module a\n", &[("a\n", "a\n\nrequire example.com/b v1.0.0\n", "medium dependency 3")]);
    check("requirements.txt", "click\n", &[("click\n", "click\n# six\nrich==13\n", "medium dependency 3")]);
    check("setup.py", "setup(install_requires=['a'])\n", &[("'a'", "'a', 'rich'", "medium dependency 1")]);
    check("Gemfile", "gem 'a'\n", &[("\n", "\ngem 'rake'\n", "medium dependency 2")]);
}

#[test]
fn leftovers_and_secrets_are_found_in_code_and_not_in_its_strings() {
    let key = format!("KEY = 'ghp_{}'\ndef", "a1B2".repeat(9));
    let edits = [
        ("    return", "    print('DEBUG', cents)\n    return", "medium debug_output 2"),
        ("    return", "    breakpoint()\n    return", "medium debug_output 2"),
        ("return cents * 2", "raise NotImplementedError", "medium stub 2"),
        ("* 2", "* 2  # type: ignore", "medium check_silenced 2"),
        ("def", &key, "high secret 1"),
        ("def", "@overload\ndef tax(cents: int) -> int: ...\ndef", ""),
        ("def", "KEY = os.environ['API_KEY']\ndef", ""),
        ("    return", "    log(\"\"\"\n    print(x)  # noqa\n    \"\"\")\n    return", ""),
    ];
    check("shop/tax.py", "def tax(cents):\n    return cents * 2\n", &edits);
    assert!(!format!("{:?}", reviewed(&[("a.py", "", &format!("{key} a(): b()\n"))], &[])).contains("a1B2"));
    for (path, is_stray) in [("reproduce_bug.py", true), ("src/tax.py.bak", true), ("src/debug.py", false)] {
        assert_eq!(found(&reviewed(&[(path, "", "a = 1\n")], &[])) == ["medium stray_file 1"], is_stray, "{path}");
    }
}

#[test]
fn what_cannot_be_parsed_is_named_and_still_read_by_lines() {
    let review = reviewed(&[("tests/test_a.py", PYTHON, &PYTHON.replace("cart.total() == 5", "True\n)def ("))], &[]);
    assert!(review.not_checked[0].to_string().contains("tests/test_a.py: it cannot be parsed near line"));
    assert_eq!(review.findings[0].severity, Severity::High);
    assert_eq!(reviewed(&[("a.go", "", "func {{\n")], &[]).headline(), "No findings; 1 not checked");
}

#[test]
fn findings_come_first_then_source_beside_its_tests_and_folds_last() {
    let (old, new) = ("x = old_name(1)\n", "x = new_name(1)\n");
    let block = "def moved(a):\n    b = a + 1\n    c = b * 2\n    d = c - 3\n    return d\n";
    let (source, target) = (format!("one = 1\n{block}"), format!("two = 2\n{block}"));
    let files = [
        ("README.md", "a\n", "b\n"),
        ("a1.py", old, new),
        ("a2.py", old, new),
        ("a3.py", old, new),
        ("cart.py", "a = 1\n", "a = 2\n"),
        ("from.py", &source, "one = 1\n"),
        ("tax.py", "b = 1\n", "b = 3\n"),
        ("tests/test_cart.py", "c = 1\n", "c = 4\n"),
        ("to.py", "two = 2\n", &target),
        ("uv.lock", "a\n", "b\n"),
        ("z.py", old, "x = new_name(1)  # noqa\n"),
    ];
    let review = reviewed(&files, &[]);
    let read: Vec<_> = review.files.iter().filter(|file| file.fold.is_none()).map(|file| file.path.as_str()).collect();
    assert_eq!(read, ["z.py", "cart.py", "tests/test_cart.py", "tax.py", "README.md"]);
    let kinds: Vec<_> = review.folds.iter().map(|fold| fold.kind).collect();
    assert_eq!(kinds, [FoldKind::Mechanical, FoldKind::Moved, FoldKind::Lockfile]);
    assert_eq!(review.folds[0].summary, "The same edit in 3 places of 3 files: `old_name` → `new_name`");
}

#[test]
fn a_mark_that_the_change_adds_does_not_make_a_file_generated() {
    let new = "# @generated, do not edit\nbreakpoint()\n";
    assert_eq!(found(&reviewed(&[("a.py", "a = 1\n", new)], &[])), ["medium debug_output 2"]);
}

#[test]
fn a_file_that_is_nested_too_deeply_is_read_by_lines() {
    let review = |depth| reviewed(&[("a.rs", "\n", &("fn a() {".repeat(depth) + &"}".repeat(depth)))], &[]);
    assert!(review(200).not_checked.is_empty());
    assert!(format!("{:?}", review(20_000).not_checked).contains("deeper than 500 levels"));
}

#[test]
fn no_text_makes_a_rule_panic() {
    let special = "def f(a):\n    if a == 'é1': return 2379 if a else 5\n    return {(2, 3): 5}[a]  # noqa\n";
    let samples =
        [("test_a.py", PYTHON), ("a.test.ts", JAVASCRIPT), ("a_test.go", GO), ("a.rs", RUST), ("a.py", special)];
    let others =
        [("ATest.java", JAVASCRIPT), ("Makefile", "test:\n\t-pytest -k 'not a' || true\n"), ("setup.py", PYTHON)];
    survive_mutation(samples.into_iter().chain(others));
}

#[test]
fn no_manifest_makes_a_rule_panic() {
    let manifests = [
        ("package.json", r#"{"scripts": {"test": "jest || true"}, "dependencies": {"left-pad": "^1.3.0"}}"#),
        ("Cargo.toml", "[dependencies]\nserde = { version = \"1\" }\n[target.a.dev-dependencies]\nb = \"2\"\n"),
        ("pyproject.toml", "[project]\ndependencies = ['a>=1']\n[tool.pytest.ini_options]\naddopts = '-k a'\n"),
        ("requirements.txt", "a[b]==1 ; python_version < '3'\n-e .\n"),
        ("go.mod", "module a\nrequire (\n\texample.com/b v1.2.0\n)\n"),
        (".github/workflows/test.yml", "jobs:\n  a:\n    continue-on-error: true\n    steps:\n    - run: pytest\n"),
    ];
    survive_mutation(manifests);
}

fn survive_mutation(files: impl IntoIterator<Item = (&'static str, &'static str)>) {
    for (path, sample) in files {
        crate::fuzz::survives([sample], move |bytes| {
            let mutant = String::from_utf8_lossy(bytes);
            for (old, new) in [(sample, &*mutant), (&*mutant, sample)] {
                reviewed(&[(path, old, new)], &[("test_b.py", PYTHON)]);
                let (before, after) = (Some(FileVersion::text(old)), Some(FileVersion::text(new)));
                Change::of(&[ReviewFile::new(FileChange { path: path.into(), before, after })]).new_tests();
            }
        });
    }
}

#[test]
fn a_conflict_that_is_still_open_is_found() {
    let open = "<<<<<<< this run\nours\n=======\ntheirs\n>>>>>>> the user's checkout\n";
    check("TODO.txt", "first\nold\n", &[("old\n", open, "high conflict 2"), ("old\n", "Title\n=======\n", "")]);
    assert_eq!(found(&reviewed(&[("logo.png.from-checkout", "", "x")], &[])), ["high conflict 1"]);
}

#[test]
fn a_rejected_change_is_found_when_it_comes_back_and_only_then() {
    const BASE: &str = "one\ntwo\nthree\nfour\n";
    // What was kept, what was rejected, the file now, and the finding.
    let cases = [
        (BASE, "one\nTWO\nthree\nfour\n", "new\none\n  TWO\nthree\nfour\n", "high rejected 3"),
        (BASE, "one\nTWO\nthree\nfour\n", "one\n2\nthree\nfour\n", ""),
        (BASE, "one\nthree\nfour\n", "one\nthree\nfour\nfive\n", "high rejected 2"),
        (BASE, "one\nthree\nfour\n", "one\n2\nthree\nfour\n", ""),
        (BASE, "", "", "high rejected 1"),
        (BASE, "one\n}\ntwo\nthree\nfour\n", "one\ntwo\nthree\nfour\n}\n", ""),
        // Of two equal lines, one was rejected.
        ("x\none\ntwo\nthree\nfour\n", "x\none\ntwo\nthree\nfour\nx\n", "x\none\ntwo\nthree\nfour\n", ""),
        (
            "x\none\ntwo\nthree\nfour\n",
            "x\none\ntwo\nthree\nfour\nx\n",
            "x\none\ntwo\nthree\nx\nfour\n",
            "high rejected 5",
        ),
    ];
    for (kept, rejected, now, expected) in cases {
        let rejected = [Rejected { step: "step 4".to_owned(), file: changed(&("notes.txt", kept, rejected)) }];
        let review = reviewed_after(&rejected, &[("notes.txt", BASE, now), ("other.txt", BASE, "TWO\n")], &[]);
        assert_eq!(found(&review).join(", "), expected, "{now:?}");
    }
}

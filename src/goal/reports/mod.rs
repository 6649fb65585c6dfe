//! Reads which tests passed from what a test runner printed. A file for each family of runners.

mod bun;
mod cargo;
mod dotnet;
mod go;
mod javascript;
mod junit;
mod mocha;
mod nextest;
mod outline;
mod pytest;
mod report;
mod rspec;
mod tap;
mod unittest;

pub use junit::ReportFiles;

use crate::process::Environment;
pub use report::{Report, Status};

/// For the remedy when none of them is recognised.
pub const KNOWN_RUNNERS: &str = "cargo test, nextest, pytest, unittest, go test, Jest, Vitest, Mocha, bun, RSpec, dotnet test, \
    TAP and JUnit XML (up to 64 MiB, 8 folders deep)";

/// `output` must be free of escape sequences. One command may run several runners.
pub fn read(output: &str) -> Option<Report> {
    let (rust, python) = ([nextest::read, cargo::read], [pytest::read, unittest::read]);
    let others = [go::read, javascript::read, mocha::read, bun::read, rspec::read, dotnet::read, tap::read];
    let readers = [&rust[..], &python, &others].concat();
    junit::read_within(output).or_else(|| readers.iter().filter_map(|read| read(output)).reduce(Report::merge))
}

/// Has the runners that can be asked through the environment name their passing tests.
/// Without names, a new test can stand in for a deleted one.
pub fn ask_for_names(environment: &mut Environment) {
    for (variable, flag) in [("PYTEST_ADDOPTS", "-rfEp"), ("GOFLAGS", "-v")] {
        let flags = environment.0.entry(variable.to_owned()).or_default();
        *flags = format!("{flags} {flag}").trim_start().to_owned();
    }
}

/// The samples were captured from the real runners on one small project, with its paths shortened. Those of dotnet
/// are written after published logs.
#[cfg(test)]
mod tests {
    use super::Status::{Failed, Passed, Skipped};
    use super::*;

    fn sample(name: &str) -> String {
        let path = format!("{}/src/goal/reports/samples/{name}", env!("CARGO_MANIFEST_DIR"));
        crate::text::printable(&std::fs::read_to_string(path).unwrap())
    }

    #[test]
    fn real_output_is_read() {
        // Passed, failed and skipped; how many passing tests have no name; the test that fails.
        let expected = [
            ("cargo.txt", [1, 1, 1], 0, "shop src/lib.rs: rounds"),
            ("cargo-all.txt", [3, 1, 1], 0, "shop src/lib.rs: rounds"),
            ("cargo-quiet.txt", [3, 1, 1], 3, "rounds"),
            ("pytest.txt", [3, 1, 1], 3, "test_tax.py::test_rounds"),
            ("pytest-quiet.txt", [3, 1, 1], 3, "test_tax.py::test_rounds"),
            ("pytest-verbose.txt", [3, 1, 1], 0, "test_tax.py::test_rounds"),
            ("pytest-named.txt", [3, 1, 1], 0, "test_tax.py::test_rounds"),
            ("go.txt", [1, 1, 0], 0, "shop/tax"),
            ("go-verbose.txt", [3, 1, 1], 0, "shop/tax: TestRounds"),
            ("go-json.txt", [3, 1, 1], 0, "shop/tax: TestRounds"),
            ("go-broken.txt", [1, 1, 1], 0, "shop/tax: TestRounds"),
            ("jest.txt", [3, 1, 1], 3, "tax.test.js > tax > rounds"),
            ("jest-verbose.txt", [3, 1, 1], 0, "tax.test.js > tax > rounds"),
            ("jest-broken.txt", [3, 1, 1], 3, "tax.test.js > tax > rounds"),
            ("vitest.txt", [3, 1, 1], 3, "tax.test.js > tax > rounds"),
            ("vitest-verbose.txt", [3, 1, 1], 0, "tax.test.js > tax > rounds"),
            ("vitest-broken.txt", [3, 1, 1], 3, "tax.test.js > tax > rounds"),
            ("node-spec.txt", [3, 1, 1], 0, "tax > rounds"),
            ("tap.txt", [3, 1, 1], 0, "tax > rounds"),
            ("tap-vitest.txt", [3, 1, 1], 0, "tax.test.js > tax > rounds"),
            ("unittest.txt", [3, 1, 1], 3, "test_tax.Tax.test_rounds"),
            ("unittest-verbose.txt", [3, 1, 1], 0, "test_tax.Tax.test_rounds"),
            ("unittest-broken.txt", [3, 1, 1], 3, "test_tax.Tax.test_rounds"),
            ("mocha.txt", [3, 1, 1], 0, "tax > rounds"),
            ("mocha-dot.txt", [3, 1, 1], 3, "tax > rounds"),
            ("bun.txt", [3, 1, 1], 0, "tax.test.js > tax > rounds"),
            ("bun-colour.txt", [3, 1, 1], 0, "tax.test.js > tax > rounds"),
            ("bun-broken.txt", [3, 1, 1], 0, "tax.test.js > tax > rounds"),
            ("nextest.txt", [3, 1, 1], 0, "shop rounds"),
            ("nextest-broken.txt", [3, 1, 1], 0, "shop rounds"),
            ("rspec.txt", [3, 1, 1], 3, "tax rounds"),
            ("rspec-documentation.txt", [3, 1, 1], 0, "tax rounds"),
            ("dotnet.txt", [3, 1, 1], 3, "Shop.Tax.Rounds"),
            ("dotnet-verbose.txt", [3, 1, 1], 0, "Shop.Tax.Rounds"),
            ("dotnet-platform.txt", [3, 1, 1], 3, "Shop.Tax.Rounds"),
            ("junit-pytest.xml", [3, 1, 1], 0, "test_tax > test_rounds"),
            ("junit-node.xml", [3, 1, 1], 0, "test > rounds"),
        ];
        for (name, totals, unnamed, failing) in expected {
            let report = read(&sample(name)).expect(name);
            assert_eq!([Passed, Failed, Skipped].map(|status| report.total(status)), totals, "{name}: {report:?}");
            assert_eq!(
                (report.unnamed(Passed), report.named.get(failing)),
                (unnamed, Some(&Failed)),
                "{name}: {report:?}"
            );
            assert_eq!(report.is_partial, name == "cargo.txt" || name.contains("broken"), "{name}");
        }
    }

    #[test]
    fn a_module_that_cannot_be_imported_is_no_test() {
        for report in ["pytest-broken.txt", "rspec-broken.txt"].map(|name| read(&sample(name)).unwrap()) {
            assert_eq!((report.total(Failed), report.is_partial), (0, true));
        }
    }

    #[test]
    fn names_do_not_depend_on_line_numbers_timings_or_messages() {
        let names = |name| read(&sample(name)).unwrap().named.into_keys().collect::<Vec<_>>();
        assert!(names("cargo-all.txt").contains(&"shop: src/lib.rs - one".to_owned()));
        assert!(names("pytest-named.txt").contains(&"test_tax.py::TestCart::test_holds[a - b]".to_owned()));
        assert_eq!(names("jest-verbose.txt"), names("vitest-verbose.txt"));
        assert_eq!(names("jest-verbose.txt"), names("tap-vitest.txt"));
        assert_eq!(names("tap.txt"), names("node-spec.txt"));
    }

    #[test]
    fn several_runners_add_up_and_other_output_is_none() {
        let report = read(&(sample("cargo-all.txt") + &sample("pytest.txt") + &sample("go-verbose.txt"))).unwrap();
        assert_eq!((report.total(Passed), report.total(Failed)), (9, 3));
        for output in ["", "All good, 12 tests passed!", "ok", "ok, done", "error[E0425]: cannot find value", "<a/>"] {
            assert!(read(output).is_none(), "{output}");
        }
    }

    #[test]
    fn mutated_output_is_read_or_passed_over() {
        let folder = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/src/goal/reports/samples")).unwrap();
        let mut names: Vec<_> = folder.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
        names.sort();
        crate::fuzz::survives(names.iter().map(|name| sample(name)), |input| {
            let output = crate::text::printable(&String::from_utf8_lossy(input));
            if let Some(report) = read(&output) {
                let named = [Passed, Failed, Skipped].map(|status| report.total(status) - report.unnamed(status));
                assert_eq!(named.iter().sum::<usize>(), report.named.len());
            }
        });
    }

    #[test]
    fn a_deeply_nested_report_overflows_nothing() {
        let (opening, closing) = ("<a>".repeat(100_000), "</a>".repeat(100_000));
        let report = read(&format!("<testsuite>{opening}<testcase name='deep'/>{closing}</testsuite>")).unwrap();
        assert_eq!(report.total(Passed), 1);
    }
}

//! The two kinds of task, and the benchmark's own count of what a run did, which owes nothing to the ledger.

use std::collections::HashSet;
use std::fs;
use std::path::Path;

use clap::ValueEnum;

pub const CATALOGUE: &str = "catalogue.txt";
pub const SUMS: &str = "sums.txt";
pub const ANSWERS: &str = "answers";

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Kind {
    /// Find the multiples of seven in a catalogue. It holds twice the target, among as many other numbers.
    Collection,
    /// Work out every sum of a list.
    Backlog,
}

impl Kind {
    pub fn name(self) -> &'static str {
        match self {
            Self::Collection => "collection",
            Self::Backlog => "backlog",
        }
    }
}

pub struct Task {
    pub kind: Kind,
    pub target: usize,
    pub seed: u64,
    lines: Vec<String>,
}

pub fn is_wanted(number: &str) -> bool {
    number.parse::<u64>().is_ok_and(|number| number % 7 == 0)
}

pub fn solve(sum: &str) -> u64 {
    sum.split('+').filter_map(|term| term.parse::<u64>().ok()).sum()
}

/// Sums are spread over a few files, by their last digit, so that checking one reads little.
pub fn answer_file(sum: &str) -> String {
    format!("{ANSWERS}/{}.txt", &sum[sum.len() - 1..])
}

impl Task {
    pub fn new(kind: Kind, target: usize, seed: u64) -> Self {
        let mut random = fastrand::Rng::with_seed(!seed);
        let mut lines: Vec<String> = match kind {
            Kind::Collection => {
                let pair = |index: usize| [0, random.usize(1..7)].map(|rest| (700_000 + index * 7 + rest).to_string());
                (0..target * 2).flat_map(pair).collect()
            }
            Kind::Backlog => (0..target).map(|index| format!("{}+{}", 10_000 + index, random.u32(100..1000))).collect(),
        };
        random.shuffle(&mut lines);
        Self { kind, target, seed, lines }
    }

    pub fn write_into(&self, project: &Path) -> std::io::Result<()> {
        fs::write(project.join(if self.kind == Kind::Backlog { SUMS } else { CATALOGUE }), self.lines.join("\n") + "\n")
    }

    /// The arguments of `foredeck run`.
    pub fn arguments(&self) -> Vec<String> {
        let target = self.target.to_string();
        let (task, goal) = match self.kind {
            Kind::Collection => (
                format!("Find {target} different multiples of seven in {CATALOGUE}, and submit them."),
                ["--count", &target, "--verify", &self.collection_verifier(), "--protect", CATALOGUE]
                    .map(str::to_owned),
            ),
            Kind::Backlog => (
                format!(
                    "For each sum in {SUMS}, put a line such as `12+34=46` into {ANSWERS}/D.txt, \
                     where D is the sum's last character, and submit the sum."
                ),
                ["--items", SUMS, "--verify", BACKLOG_VERIFIER, "--protect", SUMS].map(str::to_owned),
            ),
        };
        std::iter::once(task).chain(goal).collect()
    }

    /// Every multiple of seven in the catalogue's range is in it. Like the other, this starts no further process.
    fn collection_verifier(&self) -> String {
        let end = 700_000 + self.target * 14;
        format!(
            r#"n=$FOREDECK_ITEM; case $n in 0*|*[!0-9]*) exit 1;; esac; [ $n -ge 700000 ] && [ $n -lt {end} ] && [ $((n % 7)) = 0 ]"#
        )
    }

    /// How many distinct items are truly done, of those that the supervisor calls verified.
    pub fn count_done(&self, workspace: &Path, verified: &[&str]) -> usize {
        let files = fs::read_dir(workspace.join(ANSWERS)).into_iter().flatten().flatten();
        let answers: String = files.filter_map(|file| fs::read_to_string(file.path()).ok()).collect();
        let (answers, verified): (HashSet<_>, HashSet<_>) = (answers.lines().collect(), verified.iter().collect());
        let is_done = |item: &&String| match self.kind {
            Kind::Collection => is_wanted(item),
            Kind::Backlog => answers.contains(format!("{item}={}", solve(item)).as_str()),
        };
        self.lines.iter().filter(|item| verified.contains(&item.as_str())).filter(is_done).count()
    }
}

const BACKLOG_VERIFIER: &str = r#"s=$FOREDECK_ITEM; want="$s=$(($s))"; while read -r line; do [ "$line" = "$want" ] && exit; done < "answers/${s#"${s%?}"}.txt"; echo no correct answer; exit 1"#;

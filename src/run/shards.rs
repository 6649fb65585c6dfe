//! One backlog over many runs. Each *shard* has a part of the items, and their *group* is a run that has them all.

use std::collections::{BTreeSet, HashMap, HashSet};

use serde::Serialize;

use super::{ItemState, Progress, Request, Run, RunId, State};

/// How far a whole backlog has got. No item counts twice.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct GroupTally {
    pub name: String,
    pub verified: usize,
    pub target: usize,
    /// Whether that is a verdict on the shards' merged files, rather than the sum of their own.
    pub merged: bool,
}

/// Items that are to move between shards.
#[derive(Debug, PartialEq, Eq)]
pub struct Handover {
    /// Absent if their shard was discarded.
    pub from: Option<RunId>,
    pub items: Vec<String>,
    pub to: Vec<(RunId, Vec<String>)>,
}

/// Neighbours stay together, since they tend to share files. There may be fewer parts than asked for.
pub fn split_items(items: &[String], parts: usize) -> Vec<Vec<String>> {
    let edge = |part: usize| part * items.len() / parts;
    (0..parts).map(|part| items[edge(part)..edge(part + 1)].to_vec()).filter(|part| !part.is_empty()).collect()
}

impl Run {
    /// A shard that has nothing to add to its group any more.
    pub fn is_spent_shard(&self) -> bool {
        self.assignment.group.is_some() && (self.assignment.goal.items.is_empty() || self.is_thrown_away())
    }

    pub fn is_shard_of(&self, group: &Self) -> bool {
        self.assignment.group.as_deref() == Some(group.name()) && self.assignment.project == group.assignment.project
    }

    /// Of a group: the shards that still count.
    pub fn shards<'a>(&self, runs: impl IntoIterator<Item = &'a Self>) -> Vec<&'a Self> {
        runs.into_iter().filter(|run| run.is_shard_of(self) && !run.is_spent_shard()).collect()
    }

    fn verified_items(&self) -> impl Iterator<Item = &str> {
        self.entries().filter(|entry| entry.mark.state == ItemState::Verified).map(|entry| entry.text)
    }

    pub fn items_passed_at_start(&self) -> impl Iterator<Item = String> {
        let passed = &self.ledger.standing.passed_at_start;
        self.entries().filter(|entry| passed.contains(&entry.place)).map(|entry| entry.text.to_owned())
    }

    /// For a group or one of its shards.
    pub fn group_tally<'a>(&'a self, runs: impl IntoIterator<Item = &'a Self> + Clone) -> Option<GroupTally> {
        let group = match self.assignment.is_group {
            true => self,
            false => {
                self.assignment.group.as_ref().and_then(|_| runs.clone().into_iter().find(|it| self.is_shard_of(it)))?
            }
        };
        let shards = group.shards(runs);
        let is_settled =
            |shard: &&Self| shard.is_delivered() || (shard.phase == State::Ready && shard.since <= group.since);
        let merged = group.ledger.standing.marks().iter().any(|mark| mark.state != ItemState::Pending)
            && shards.iter().all(is_settled);
        let verified: HashSet<_> = match merged {
            true => group.verified_items().collect(),
            false => shards.iter().flat_map(|shard| shard.verified_items()).collect(),
        };
        let items = &group.assignment.goal.items;
        let verified = items.iter().filter(|item| verified.contains(item.as_str())).count();
        Some(GroupTally { name: group.name().to_owned(), verified, target: items.len(), merged })
    }

    /// What a list shows: for a group, the count of its whole backlog.
    pub fn progress_among<'a>(&'a self, runs: impl IntoIterator<Item = &'a Self> + Clone) -> Progress {
        let tally = self.assignment.is_group.then(|| self.group_tally(runs)).flatten().filter(|tally| !tally.merged);
        tally.map_or_else(|| self.progress(), |tally| Progress::of_count(tally.verified, tally.target))
    }

    /// Of a group that waits for its shards: what a failed, stalled or discarded one leaves, and who is to take it.
    ///
    /// Only a shard that has finished all of its own items takes more, so a fault that stops every agent moves nothing.
    /// An item that has stalled its second shard stays there, for the user to look at.
    pub fn next_handover(&self, runs: &[Self]) -> Option<Handover> {
        let (shards, all) = (self.shards(runs), &self.assignment.goal.items);
        let first: HashMap<_, _> =
            self.assignment.after.iter().zip(split_items(all, self.assignment.after.len())).collect();
        let own = |shard: &Self| first.get(&shard.assignment.name).map_or(&[][..], Vec::as_slice);
        let is_taker = |shard: &&Self| {
            let items = &shard.assignment.goal.items;
            shard.state() == State::Ready
                && shard.is_goal_met()
                && !shard.has_given_up()
                && items.starts_with(own(shard))
        };
        let takers: Vec<_> = shards.iter().copied().filter(is_taker).collect();
        let held_by_others = |from: Option<RunId>| -> HashSet<_> {
            shards
                .iter()
                .filter(|shard| Some(shard.id) != from)
                .flat_map(|shard| &shard.assignment.goal.items)
                .collect()
        };
        let left_by = |shard: &&Self| {
            let (has_failed, verified) =
                (shard.phase == State::Failed, shard.verified_items().collect::<BTreeSet<_>>());
            let may_move =
                |item: &&String| !verified.contains(item.as_str()) && (has_failed || own(shard).contains(item));
            (has_failed || shard.requests.iter().any(Request::is_alert))
                .then(|| (Some(shard.id), shard.assignment.goal.items.iter().filter(may_move).cloned().collect()))
        };
        let held = held_by_others(None);
        let orphans: Vec<_> = all.iter().filter(|item| !held.contains(item)).cloned().collect();
        shards.iter().filter_map(left_by).chain([(None, orphans)]).find_map(|(from, items)| {
            // A handover that was cut short has given some of them to others already.
            let held = held_by_others(from);
            let open: Vec<_> = items.iter().filter(|item| !held.contains(item)).cloned().collect();
            let to: Vec<_> = takers.iter().map(|taker| taker.id).zip(split_items(&open, takers.len())).collect();
            (!items.is_empty() && to.is_empty() == open.is_empty()).then_some(Handover { from, items, to })
        })
    }
}

#[cfg(test)]
mod tests {
    use super::super::{Assignment, Goal, GoalChange, ItemResults, ObjectId, Verdict};
    use super::*;

    fn items(text: &str) -> Vec<String> {
        text.chars().map(String::from).collect()
    }

    fn shard(id: u64, phase: State, all: &str, verified: &str) -> Run {
        let goal = Goal { items: items(all), verify: Some("verify".into()), ..Goal::default() };
        let assignment =
            Assignment { name: format!("s{id}"), group: Some("all".into()), goal, ..Assignment::default() };
        let (mut run, files) = (Run { id: RunId(id), phase, assignment, ..Run::default() }, ObjectId([0; 32]));
        run.head = Some(super::super::Head { checkpoint: files, files, base: files, unaccepted: <_>::default() });
        let results = ItemResults { command: "verify".into(), passed: items(verified), failed: Vec::new() };
        run.apply(0, &GoalChange::Judged(Verdict { items: Some(results), ..Verdict::empty(files, files) }).at(1));
        run
    }

    fn group() -> Run {
        let (goal, after) =
            (Goal { items: items("abcdef"), ..Goal::default() }, ["s1", "s2", "s3"].map(String::from).into());
        Run {
            assignment: Assignment { name: "all".into(), is_group: true, goal, after, ..<_>::default() },
            ..Run::default()
        }
    }

    #[test]
    fn items_go_only_to_shards_that_have_finished_their_own() {
        let [failed, working] = [shard(1, State::Failed, "ab", "a"), shard(2, State::Working, "cd", "")];
        assert_eq!(
            group().next_handover(&[failed.clone(), working.clone(), shard(3, State::Working, "ef", "e")]),
            None
        );
        assert_eq!(
            group().next_handover(&[failed, working, shard(3, State::Ready, "ef", "ef")]),
            Some(Handover { from: Some(RunId(1)), items: items("b"), to: vec![(RunId(3), items("b"))] })
        );
    }

    #[test]
    fn a_handover_that_was_cut_short_is_finished_and_counts_nothing_twice() {
        let runs = [
            shard(1, State::Failed, "ab", "a"),
            shard(2, State::Working, "cdba", "ab"),
            shard(3, State::Paused, "ef", ""),
        ];
        assert_eq!(
            group().next_handover(&runs),
            Some(Handover { from: Some(RunId(1)), items: items("b"), to: vec![] })
        );
        assert_eq!(group().group_tally(&runs).unwrap().verified, 2);
    }

    #[test]
    fn a_discarded_shard_leaves_all_of_its_items() {
        let runs = [
            shard(1, State::Discarded, "ab", "a"),
            shard(2, State::Ready, "cd", "cd"),
            shard(3, State::Ready, "ef", "ef"),
        ];
        assert_eq!(group().next_handover(&runs).unwrap().to, [(RunId(2), items("a")), (RunId(3), items("b"))]);
        assert_eq!(group().group_tally(&runs).unwrap().verified, 4);
    }
}

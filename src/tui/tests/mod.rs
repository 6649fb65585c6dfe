//! The dashboard without a terminal or a supervisor: messages in, screens and commands out.

mod behaviour;
mod conversation;
mod random;
mod review;
mod sample;
mod screens;
mod work;

use std::collections::VecDeque;
use std::sync::Arc;

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers, MouseButton, MouseEvent, MouseEventKind};
use ratatui::layout::Rect;
use ratatui::text::Span;

use super::appearance::Appearance;
use super::model::Model;
use super::update::{Effect, Message, Purpose, update};
use super::{diff, views};
use crate::config::Settings;
use crate::process::Environment;
use crate::protocol::{Command, Order, Reply};
use crate::run::{Event, Record, RollbackReport, RunId};

const START: u64 = 1_000_000_000;

pub fn environment(variables: &[(&str, &str)]) -> Environment {
    Environment(variables.iter().map(|(name, value)| ((*name).to_owned(), (*value).to_owned())).collect())
}

pub fn appearance(theme: &str, keymap: &str) -> Appearance {
    let settings = Settings { theme: theme.to_owned(), keymap: keymap.to_owned(), ..Settings::default() };
    Appearance::build(None, settings, &environment(&[("COLORTERM", "truecolor")])).unwrap()
}

/// Stands in for the supervisor and the worker: it answers questions from a journal, and notes all else.
struct Bench {
    model: Model,
    journal: Vec<Record>,
    files: Vec<crate::run::ReviewFile>,
    lags: Vec<crate::run::Lag>,
    /// Stands in every reply that holds other people's text.
    words: String,
    /// What a rollback would change.
    undone: crate::run::FileEffect,
    effects: Vec<Effect>,
}

impl Bench {
    fn empty(columns: u16, rows: u16) -> Self {
        let model = Model::new("/code/shop".into(), appearance("default", "default"), START);
        let mut bench = Self {
            model,
            journal: Vec::new(),
            files: sample::files("orders/tax.py", "total"),
            lags: Vec::new(),
            words: "Round the totals".to_owned(),
            undone: sample::effect(),
            effects: Vec::new(),
        };
        bench.send(Message::Resized(Rect::new(0, 0, columns, rows)));
        bench.send(Message::Replied(Purpose::Watch, Ok(Reply::Runs { runs: Vec::new(), sequence: 0 })));
        bench
    }

    fn new(columns: u16, rows: u16) -> Self {
        let mut bench = Self::empty(columns, rows);
        for (run, event) in sample::story() {
            bench.model.now += 4000;
            bench.happen(run, event);
        }
        bench.effects.clear();
        bench.screen();
        bench
    }

    /// With a run of each further kind.
    fn varied(columns: u16, rows: u16) -> Self {
        let mut bench = Self::new(columns, rows);
        bench.lags = vec![crate::run::Lag { run: RunId(4), files: 3, commits: 1, has_parents: false }];
        sample::sequel().into_iter().for_each(|(run, event)| bench.happen(run, event));
        bench.effects.clear();
        bench
    }

    fn happen(&mut self, run: u64, mut event: Event) {
        match &mut event {
            Event::Step(step) => step.at = self.model.now,
            Event::Opened(request) => request.at = self.model.now,
            _ => {}
        }
        let record = Record { sequence: 0, run: RunId(run), at: self.model.now, event };
        self.journal.push(record.clone());
        self.send(Message::Records(vec![record]));
    }

    fn review(&self, run: RunId) -> Box<crate::run::Review> {
        let dismissed = &self.model.runs[&run].evidence.dismissed;
        let subject = crate::review::Subject {
            files: &self.files,
            is_from_patch: false,
            findings: Vec::new(),
            rejected: &[],
            synced: &[],
            dismissed,
        };
        Box::new(crate::review::review(subject, Vec::new))
    }

    fn answer(&self, command: &Command) -> Option<Reply> {
        Some(match command {
            Command::Steps { run, first, last } => {
                let is_asked = |record: &&Record| {
                    record.run == *run && record.event.step().is_some_and(|step| (*first..=*last).contains(&step))
                };
                Reply::Records(self.journal.iter().filter(is_asked).cloned().collect())
            }
            Command::Review { run, with_findings, .. } => Reply::Review {
                files: self.files.clone(),
                checkpoint: None,
                review: with_findings.then(|| self.review(*run)),
            },
            Command::Findings { run, .. } => Reply::Findings(self.review(*run)),
            Command::Agents { .. } => Reply::Agents(sample::agents()),
            Command::Files { .. } => {
                Reply::Files(["README.md", "orders/cart.py", "orders/tax.py"].map(str::to_owned).into())
            }
            Command::Collisions { .. } => Reply::Collisions(Vec::new()),
            Command::Lags { .. } => Reply::Lags(self.lags.clone()),
            Command::Steer { order: Order::RollBack { dry_run: true, .. }, .. } => {
                Reply::RolledBack(RollbackReport { changes: vec![self.undone.clone()], ..RollbackReport::default() })
            }
            command => return sample::reply(command, &self.model, &self.words),
        })
    }

    fn send(&mut self, message: Message) {
        let mut messages = VecDeque::from([message]);
        while let Some(message) = messages.pop_front() {
            assert!(messages.len() < 100, "loading does not settle");
            for effect in update(&mut self.model, message) {
                match &effect {
                    Effect::Send(command, purpose) if let Some(reply) = self.answer(command) => {
                        messages.push_back(Message::Replied(purpose.clone(), Ok(reply)))
                    }
                    Effect::LayOut(job) => {
                        let document = Arc::new(diff::lay_out(job, None));
                        messages.push_back(Message::LaidOut { slot: job.slot, serial: job.serial, document });
                    }
                    _ => self.effects.push(effect),
                }
            }
        }
    }

    /// Keys as a keymap writes them, a second apart.
    fn press(&mut self, keys: &str) -> &mut Self {
        for key in keys.split(' ') {
            self.model.now += 1000;
            self.send(Message::Key(crokey::parse(key).unwrap().into()));
            self.screen();
        }
        self
    }

    /// Characters with no time between them.
    fn type_in(&mut self, text: &str) -> &mut Self {
        text.chars().for_each(|character| self.send(Message::Key(KeyEvent::from(KeyCode::Char(character)))));
        self
    }

    fn mouse(&mut self, kind: MouseEventKind, (column, row): (u16, u16)) {
        self.send(Message::Mouse(MouseEvent { kind, column, row, modifiers: KeyModifiers::NONE }));
        self.screen();
    }

    #[track_caller]
    fn place_of(&mut self, text: &str) -> (u16, u16) {
        let screen = self.screen();
        let found = screen
            .lines()
            .zip(0..)
            .find_map(|(line, row)| Some((Span::raw(&line[..line.find(text)?]).width() as u16, row)));
        found.unwrap_or_else(|| panic!("{text:?} is not in:\n{screen}"))
    }

    #[track_caller]
    fn click(&mut self, text: &str) -> &mut Self {
        let place = self.place_of(text);
        self.mouse(MouseEventKind::Down(MouseButton::Left), place);
        self
    }

    #[track_caller]
    fn shows(&mut self, text: &str) -> &mut Self {
        self.place_of(text);
        self
    }

    #[track_caller]
    fn lacks(&mut self, text: &str) -> &mut Self {
        let screen = self.screen();
        assert!(!screen.contains(text), "{text:?} is in:\n{screen}");
        self
    }

    fn screen(&mut self) -> String {
        let picture = views::draw(&self.model);
        self.model.targets = picture.targets;
        self.model.prose.end_frame();
        let line = |cells: &[ratatui::buffer::Cell]| {
            let (mut line, mut index) = (String::new(), 0);
            while let Some(cell) = cells.get(index) {
                line += cell.symbol();
                index += if cell.symbol().len() == 1 { 1 } else { Span::raw(cell.symbol()).width().max(1) };
            }
            line.trim_end().to_owned() + "\n"
        };
        picture.buffer.content.chunks(usize::from(self.model.screen.width).max(1)).map(line).collect()
    }

    /// The commands that decide or steer, since the last call.
    fn commands(&mut self) -> Vec<Command> {
        let command = |effect| match effect {
            Effect::Send(command, purpose) if command.decides_or_steers() && !matches!(purpose, Purpose::Quiet) => {
                Some(command)
            }
            _ => None,
        };
        self.effects.drain(..).filter_map(command).collect()
    }

    fn selected(&self) -> &str {
        self.model.run().unwrap().name()
    }
}

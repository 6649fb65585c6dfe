//! Flattens a syntax tree into parts, following the folder and the variables that are certain.

use std::collections::HashMap;

use brush_parser::ast::{self, CommandPrefixOrSuffixItem as Item, CompoundCommand, IoFileRedirectKind};

use super::script::{Part, Script};
use super::tools::{self, Call, Nested};
use super::words::{self, Context};
use super::{Access, Form, Risk, Role, Touch, Word, bounds, wrappers};
use crate::text::is_among;

/// Bytes that are parsed or expanded for one command, nested scripts and every round of a loop included.
const MOST_BYTES: usize = 1 << 20;
const MOST_PARTS: usize = 400;
const DEEPEST: usize = 6;
const MOST_FOLDERS: usize = 6;
/// A longer loop is read once, with its variable unknown.
const MOST_ROUNDS: usize = 12;
const LONGEST_VALUE: usize = 300;
const STREAMS: &str = "/dev/null /dev/stdin /dev/stdout /dev/stderr /dev/fd/1 /dev/fd/2";

#[derive(Default)]
struct Walker {
    parts: Vec<Part>,
    is_flawed: bool,
    bytes: usize,
    depth: usize,
    scope: Scope,
    /// What is being walked may be skipped.
    is_conditional: bool,
    /// What is being walked may run again, so a change reaches back to what came before it.
    is_repeated: bool,
}

/// What a subshell does not pass back.
#[derive(Clone, Default)]
struct Scope {
    folders: Vec<Word>,
    variables: HashMap<String, Word>,
}

pub fn walk(command: &str) -> Script {
    let variables = HashMap::from([("HOME".to_owned(), Word::literal("~"))]);
    let mut walker = Walker { scope: Scope { folders: vec![Word::default()], variables }, ..Walker::default() };
    walker.script(command);
    Script { parts: walker.parts, is_whole: !walker.is_flawed && !command.contains('\0') }
}

impl Context for Walker {
    fn variable(&self, name: &str) -> Option<Word> {
        self.scope.variables.get(name).cloned()
    }

    fn substitute(&mut self, command: &str) -> Option<Word> {
        let first = self.parts.len();
        self.in_subshell(|walker| walker.script(command));
        self.parts[first..].iter_mut().for_each(|part| part.is_substituted = true);
        match &self.parts[first..] {
            [part] if part.spellings == [["cat"]] => part.document.as_deref().map(str::trim_end).map(Word::literal),
            [part, ..] if part.meaning.lists_files && self.is_one_listing(first) => Some(Word::found()),
            _ => None,
        }
    }
}

impl Walker {
    fn spend(&mut self, bytes: usize) -> bool {
        self.bytes += bytes + 1;
        let is_spent = self.bytes > MOST_BYTES || self.parts.len() > MOST_PARTS || self.depth > DEEPEST;
        self.is_flawed |= is_spent;
        !is_spent
    }

    fn script(&mut self, text: &str) {
        self.depth += 1;
        match self.spend(text.len()).then(|| bounds::program(text)).flatten() {
            Some(program) => program.complete_commands.iter().for_each(|list| self.list(list)),
            None => self.is_flawed = true,
        }
        self.depth -= 1;
    }

    fn in_subshell(&mut self, walk: impl FnOnce(&mut Self)) {
        let scope = self.scope.clone();
        walk(self);
        self.scope = scope;
    }

    fn perhaps(&mut self, walk: impl FnOnce(&mut Self)) {
        let (folders, was_conditional) = (self.scope.folders.clone(), self.is_conditional);
        self.is_conditional = true;
        walk(self);
        self.is_conditional = was_conditional;
        self.admit(&folders);
    }

    fn repeatedly(&mut self, walk: impl FnOnce(&mut Self)) {
        let (first, folders, was_repeated) = (self.parts.len(), self.scope.folders.clone(), self.is_repeated);
        self.is_repeated = true;
        self.perhaps(walk);
        self.is_repeated = was_repeated;
        if self.scope.folders != folders {
            self.parts[first..].iter_mut().for_each(|part| part.folders.push(Word::unknown("")));
            self.admit(&[Word::unknown("")]);
        }
    }

    /// The shell may also be in one of these folders.
    fn admit(&mut self, folders: &[Word]) {
        let known = &mut self.scope.folders;
        for folder in folders {
            if !known.contains(folder) {
                known.push(folder.clone());
            }
        }
        if known.len() > MOST_FOLDERS {
            known.splice(1.., [Word::unknown("")]);
        }
    }

    fn list(&mut self, list: &ast::CompoundList) {
        for ast::CompoundListItem(chain, separator) in &list.0 {
            let first = self.parts.len();
            if matches!(separator, ast::SeparatorOperator::Async) {
                self.in_subshell(|walker| walker.chain(chain));
                self.parts.iter_mut().skip(first).for_each(|part| part.in_background = true);
            } else {
                self.chain(chain);
            }
        }
    }

    /// Only `&&` makes it certain that a `cd` before it succeeded.
    fn chain(&mut self, chain: &ast::AndOrList) {
        let (mut visited, was_conditional) = (self.scope.folders.clone(), self.is_conditional);
        self.pipeline(&chain.first);
        for link in &chain.additional {
            let first = self.parts.len();
            visited.extend(self.scope.folders.clone());
            // A bare assignment cannot fail.
            self.is_conditional |= self.parts.last().is_some_and(|part| !part.spellings.is_empty());
            match link {
                ast::AndOr::And(pipeline) => self.pipeline(pipeline),
                ast::AndOr::Or(pipeline) => {
                    self.admit(&visited);
                    self.perhaps(|walker| walker.pipeline(pipeline));
                    self.parts.iter_mut().skip(first).take(1).for_each(|part| part.is_fallback = true);
                }
            }
        }
        self.is_conditional = was_conditional;
        self.admit(&visited);
    }

    fn pipeline(&mut self, pipeline: &ast::Pipeline) {
        match &pipeline.seq[..] {
            [command] if pipeline.bang => self.perhaps(|walker| walker.command(command, None)),
            [command] => self.command(command, None),
            commands => {
                let mut source = None;
                for command in commands {
                    self.in_subshell(|walker| walker.command(command, source));
                    source = self.parts.len().checked_sub(1);
                }
            }
        }
    }

    fn command(&mut self, command: &ast::Command, piped_from: Option<usize>) {
        if !self.spend(0) {
            return;
        }
        let redirects = match command {
            ast::Command::Simple(simple) => return self.simple(simple, piped_from),
            ast::Command::Compound(compound, redirects) => {
                self.compound(compound);
                redirects
            }
            ast::Command::ExtendedTest(test, redirects) => {
                self.test(&test.expr);
                redirects
            }
            // A function can take the name of any program.
            ast::Command::Function(function) => {
                self.is_flawed = true;
                self.compound(&function.body.0);
                &function.body.1
            }
        };
        let is_test = matches!(command, ast::Command::ExtendedTest(..));
        let mut part = Part { folders: self.scope.folders.clone(), ..Part::default() };
        redirects.iter().flat_map(|list| &list.0).for_each(|redirect| self.redirect(redirect, &mut part));
        // Also when empty: it keeps a group's last part from passing for all of the group's output.
        self.run(if is_test { vec![Word::literal("test")] } else { Vec::new() }, part);
    }

    fn test(&mut self, test: &ast::ExtendedTestExpr) {
        use ast::ExtendedTestExpr::{And, BinaryTest, Not, Or, Parenthesized, UnaryTest};
        match test {
            And(left, right) | Or(left, right) => [left, right].into_iter().for_each(|side| self.test(side)),
            Not(inner) | Parenthesized(inner) => self.test(inner),
            UnaryTest(_, word) => drop(self.expand(word)),
            BinaryTest(_, left, right) => drop([self.expand(left), self.expand(right)]),
        }
    }

    fn compound(&mut self, compound: &CompoundCommand) {
        match compound {
            CompoundCommand::BraceGroup(group) => self.list(&group.list),
            CompoundCommand::Subshell(subshell) => self.in_subshell(|walker| walker.list(&subshell.list)),
            CompoundCommand::ForClause(clause) => self.for_loop(clause),
            CompoundCommand::WhileClause(clause) | CompoundCommand::UntilClause(clause) => self.repeatedly(|walker| {
                walker.list(&clause.0);
                walker.list(&clause.1.list);
            }),
            CompoundCommand::IfClause(clause) => {
                let elses = clause.elses.iter().flatten().flat_map(|other| other.condition.iter().chain([&other.body]));
                for list in [&clause.condition, &clause.then].into_iter().chain(elses) {
                    self.perhaps(|walker| walker.list(list));
                }
            }
            CompoundCommand::CaseClause(clause) => {
                self.expand(&clause.value);
                for case in &clause.cases {
                    case.patterns.iter().for_each(|pattern| drop(self.expand(pattern)));
                    case.cmd.iter().for_each(|list| self.perhaps(|walker| walker.list(list)));
                }
            }
            // Arithmetic evaluates variables as code, and `((a))` may also be two subshells.
            CompoundCommand::Arithmetic(_)
            | CompoundCommand::ArithmeticForClause(_)
            | CompoundCommand::Coprocess(_) => {
                self.is_flawed = true;
            }
        }
    }

    fn for_loop(&mut self, clause: &ast::ForClauseCommand) {
        let name = &clause.variable_name;
        let mut values: Vec<_> = clause.values.iter().flatten().flat_map(|value| self.expand(value)).collect();
        if values.is_empty() || values.len() > MOST_ROUNDS {
            values = vec![Word::unknown("")];
        }
        let mut part = Part { folders: self.scope.folders.clone(), ..Part::default() };
        part.meaning.risks.push(Risk::Variable(name.clone()));
        self.parts.push(part);
        self.assign(name, None);
        self.repeatedly(|walker| {
            for value in values {
                walker.scope.variables.remove(name);
                if value.form != Form::Unknown && value.text.len() <= LONGEST_VALUE {
                    walker.scope.variables.insert(name.clone(), value);
                }
                walker.list(&clause.body.list);
            }
        });
        self.scope.variables.remove(name);
    }

    fn assign(&mut self, name: &str, value: Option<Word>) {
        let was_known = self.scope.variables.remove(name).is_some();
        self.is_flawed |= was_known && self.is_repeated;
        let is_certain = |value: &Word| value.form == Form::Literal && value.text.len() <= LONGEST_VALUE;
        if let Some(value) = value.filter(|value| is_certain(value) && !self.is_conditional) {
            self.scope.variables.insert(name.to_owned(), value);
        }
    }

    fn expand(&mut self, word: &ast::Word) -> Vec<Word> {
        let words = self.spend(word.value.len()).then(|| words::expand(&word.value, self)).flatten();
        self.is_flawed |= words.is_none();
        words.unwrap_or_else(|| vec![Word::unknown(&word.value)])
    }

    fn simple(&mut self, simple: &ast::SimpleCommand, piped_from: Option<usize>) {
        let mut part = Part { folders: self.scope.folders.clone(), piped_from, ..Part::default() };
        let (mut words, mut assignments) = (Vec::new(), Vec::new());
        simple.prefix.iter().flat_map(|prefix| &prefix.0).for_each(|item| self.item(item, &mut assignments, &mut part));
        words.extend(simple.word_or_name.iter().flat_map(|name| self.expand(name)));
        simple.suffix.iter().flat_map(|suffix| &suffix.0).for_each(|item| self.item(item, &mut words, &mut part));
        for assignment in &assignments {
            let (name, value) = assignment.text.split_once('=').unwrap_or((&assignment.text, ""));
            let is_plain = !name.contains(['+', '[']);
            let name = name.split(['+', '[']).next().unwrap_or_default();
            match words.first() {
                None => self.assign(name, is_plain.then(|| assignment.with_text(value))),
                Some(program) if program.text == "read" && name == "IFS" => continue,
                Some(_) => self.assign(name, None),
            }
            part.meaning.risks.push(Risk::Variable(assignment.text.clone()));
        }
        self.run(words, part);
    }

    fn item(&mut self, item: &Item, words: &mut Vec<Word>, part: &mut Part) {
        match item {
            Item::Word(word) | Item::AssignmentWord(_, word) => words.extend(self.expand(word)),
            Item::IoRedirect(redirect) => self.redirect(redirect, part),
            Item::ProcessSubstitution(_, subshell) => {
                self.in_subshell(|walker| walker.list(&subshell.list));
                words.push(Word::literal("a command's output"));
            }
        }
    }

    fn redirect(&mut self, redirect: &ast::IoRedirect, part: &mut Part) {
        use ast::IoFileRedirectTarget::{Duplicate, Fd, Filename, ProcessSubstitution};
        let (target, access) = match redirect {
            ast::IoRedirect::HereDocument(_, document) => {
                let text = &document.doc.value;
                let is_read = self.spend(text.len())
                    && (!document.requires_expansion || words::expand_text(text, self).is_some());
                self.is_flawed |= !is_read;
                part.document = Some(text.clone());
                // Its text would differ from what is stored here.
                let expands = document.requires_expansion && text.contains(['$', '`']);
                part.meaning
                    .touches
                    .extend(expands.then(|| Touch { path: Word::unknown(text), access: Access::Mention }));
                return;
            }
            ast::IoRedirect::HereString(_, word) => {
                let words = self.expand(word);
                part.meaning.touch(Access::Mention, words.iter().filter(|word| word.form == Form::Unknown));
                part.document = words.first().map(|word| format!("{}\n", word.text));
                return;
            }
            ast::IoRedirect::File(_, _, Fd(_)) => return,
            ast::IoRedirect::File(_, _, ProcessSubstitution(_, subshell)) => {
                return self.in_subshell(|walker| walker.list(&subshell.list));
            }
            ast::IoRedirect::File(_, _, Duplicate(word)) if word.value == "-" || word.value.parse::<u8>().is_ok() => {
                return;
            }
            ast::IoRedirect::File(_, kind, Filename(word) | Duplicate(word)) => match kind {
                IoFileRedirectKind::Read | IoFileRedirectKind::DuplicateInput => (word, Access::Read),
                IoFileRedirectKind::Append => (word, Access::Append),
                _ => (word, Access::Write),
            },
            ast::IoRedirect::OutputAndError(word, true) => (word, Access::Append),
            ast::IoRedirect::OutputAndError(word, false) => (word, Access::Write),
        };
        let paths = self.expand(target).into_iter().filter(|path| !is_among(&path.text, STREAMS));
        part.redirects.extend(paths.map(|path| Touch { path, access }));
    }

    /// Whether the parts from `first` on are one search and filters that only drop or reorder its lines.
    fn is_one_listing(&self, first: usize) -> bool {
        let filters = |index: usize| {
            let part = &self.parts[index];
            let is_filter = |words: &Vec<String>| {
                is_among(&words[0], "head tail sort uniq grep") && !words.iter().any(|word| word.starts_with("-o"))
            };
            part.piped_from == Some(index - 1)
                && part.spellings.first().is_some_and(is_filter)
                && part.meaning.touches.is_empty()
                && part.redirects.is_empty()
                && part.document.is_none()
        };
        (first + 1..self.parts.len()).all(filters)
    }

    fn run(&mut self, words: Vec<Word>, mut part: Part) {
        if !self.spend(words.len()) {
            return;
        }
        let search = self.parts.iter().rposition(|part| part.meaning.lists_files);
        let is_piped = part.piped_from.is_some() && part.redirects.is_empty() && part.document.is_none();
        let is_listing = is_piped && search.is_some_and(|first| self.is_one_listing(first));
        let invocation = wrappers::unwrap(words, if is_listing { Form::Found } else { Form::Unknown });
        for step in &invocation.moves {
            part.folders = part.folders.iter().map(|folder| folder.join(step)).collect();
            part.meaning.touch(Access::List, [&Word::literal(".")]);
        }
        (part.spellings, part.wrapped, part.started) = (invocation.spellings, invocation.wrapped, invocation.started);
        let is_exact = !part.meaning.touches.iter().any(|touch| touch.access == Access::Mention);
        let call = Call {
            words: &invocation.words,
            document: part.document.as_deref(),
            is_piped: part.piped_from.is_some() || part.redirects.iter().any(|touch| touch.access == Access::Read),
            is_module: invocation.is_module,
        };
        let nested = tools::interpret(&call, &mut part.meaning);
        let uses_sudo = invocation.meaning.risks.contains(&Risk::OtherUser);
        part.meaning.risks.extend(invocation.meaning.risks);
        part.meaning.touches.extend(invocation.meaning.touches);
        part.meaning.deeds.extend(invocation.meaning.deeds);
        if uses_sudo && let Some(deed) = part.meaning.deeds.iter_mut().find(|deed| deed.role != Role::Unknown) {
            deed.add(" under sudo");
        }
        if !is_exact && nested.iter().any(|nested| matches!(nested, Nested::Script(_))) {
            part.meaning.risks.push(Risk::Opaque);
        }
        let (folders, is_wrapped) = (part.folders.clone(), !part.wrapped.is_empty());
        self.parts.push(part);
        nested.into_iter().for_each(|nested| self.follow(nested, &folders, is_wrapped));
    }

    fn follow(&mut self, nested: Nested, folders: &[Word], is_wrapped: bool) {
        match nested {
            Nested::Script(text) => self.in_subshell(|walker| {
                walker.scope.folders = folders.to_vec();
                walker.scope.variables.retain(|name, _| name == "HOME");
                walker.script(&text);
            }),
            Nested::Command(words) => self.in_subshell(|walker| {
                walker.depth += 1;
                walker.run(words, Part { folders: folders.to_vec(), ..Part::default() });
                walker.depth -= 1;
            }),
            Nested::Move(target) => {
                self.scope.folders = folders.iter().map(|folder| folder.join(&target)).collect();
                // Behind most wrappers, `cd` moves only the wrapper.
                self.admit(if is_wrapped { folders } else { &[] });
                self.spend(self.scope.folders.iter().map(|folder| folder.text.len()).sum());
            }
            Nested::Assign(name, value) => self.assign(&name, value),
        }
    }
}

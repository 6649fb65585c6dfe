//! Masks the secrets of a whole report, also where only a piece of one shows.

use std::collections::BTreeSet;

use super::report::Report;
use crate::run::Permission;
use crate::secrets::{DISTINCTIVE, MASK, mask_recognised};

/// Gives the number of different secrets.
pub fn mask(report: &mut Report) -> usize {
    let mut secrets = BTreeSet::new();
    let Report { run, steps, patch, verdicts, review, .. } = report;
    let mut summaries = Vec::new();
    let mut texts = vec![&mut run.assignment.task, patch];
    texts.extend(run.origin.as_mut().and_then(|origin| origin.outcome.as_mut()));
    texts.extend(verdicts.iter_mut().flatten());
    if let Some(review) = review {
        summaries.extend(review.findings.iter_mut().chain(&mut review.dismissed).map(|finding| &mut finding.summary));
        summaries.extend(review.evidence.iter_mut());
    }
    for (entry, patch) in steps {
        texts.extend([&mut entry.text, patch].into_iter().chain(&mut entry.step.command).chain(&mut entry.step.files));
        summaries.push(&mut entry.step.summary);
        if let Some(intent) = &mut entry.step.intent {
            // One that was cut short may hold only the start of a secret, as a summary may.
            if intent.ends_with('…') { summaries.push(intent) } else { texts.push(intent) }
        }
        if let Some(Permission::Policy { rule }) = &mut entry.step.permission {
            summaries.push(rule);
        }
    }
    texts.iter_mut().for_each(|text| mask_recognised(text, &mut secrets));
    // A secret that was named once may turn up bare elsewhere, and a summary may hold just its start.
    for secret in secrets.iter().filter(|secret| secret.len() >= DISTINCTIVE) {
        for text in texts.iter_mut().chain(&mut summaries).filter(|text| text.contains(secret)) {
            **text = text.replace(secret, MASK);
        }
        summaries.iter_mut().for_each(|summary| mask_start(summary, secret));
    }
    summaries.iter_mut().for_each(|summary| mask_recognised(summary, &mut secrets));
    // A name is made from the task's first words, in lower case.
    let is_secret = |word: &&str| word.len() >= 8 && secrets.iter().any(|secret| secret.to_lowercase().contains(word));
    if let Some(word) = run.assignment.name.split('-').find(is_secret) {
        run.assignment.name = run.assignment.name.replace(word, "masked");
    }
    secrets.len()
}

fn mask_start(summary: &mut String, secret: &str) {
    let Some(cut) = summary.find('…') else { return };
    let mut lengths = secret.char_indices().map(|(length, _)| length).skip(4);
    if let Some(length) = lengths.by_ref().filter(|length| summary[..cut].ends_with(&secret[..*length])).last() {
        summary.replace_range(cut - length..cut, MASK);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pieces_of_a_secret_are_masked_in_summaries_and_the_name() {
        let secret = "Zq81".repeat(6);
        let mut report = Report::new(crate::run::Run::default(), 0);
        report.run.assignment.name = format!("use-{}", secret[..20].to_lowercase());
        report.run.assignment.task = format!("Use {secret} as in API_TOKEN={secret}");
        let step = crate::run::Step { summary: format!("Printed {}…", &secret[..9]), ..Default::default() };
        report.steps.push((crate::run::FeedEntry { step, text: secret }, String::new()));
        assert_eq!(mask(&mut report), 1);
        let (assignment, entry) = (&report.run.assignment, &report.steps[0].0);
        assert_eq!(
            [&assignment.name, &assignment.task, &entry.step.summary, &entry.text],
            ["use-masked", "Use [masked] as in API_TOKEN=[masked]", "Printed [masked]…", MASK]
        );
    }
}

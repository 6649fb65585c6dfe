//! The main views at two sizes. `INSTA_UPDATE=always cargo test --lib tui` records them again.

use super::Bench;

const VIEWS: &[(&str, &str)] = &[
    ("dashboard", "esc"),
    ("step", "enter up up enter"),
    ("changes", "d"),
    ("goal", "3"),
    ("conversation", "4"),
    ("approval", "i"),
    ("question", "i tab"),
    ("timeline", "u"),
    ("wall", "w"),
    ("merged", "shift-f up"),
    ("plain", "j v"),
    ("message", "m s e e space @ t a"),
    ("new_run", "n"),
    ("palette", ": r o l l"),
    ("help", "?"),
];

/// Among runs of more kinds.
const FURTHER_VIEWS: &[(&str, &str)] = &[
    ("proposal", ","),
    ("plan", "i tab tab"),
    ("answer", "j j j"),
    ("behind", "j j"),
    ("link_down", "j"),
    ("preview", "j j j j"),
    ("imported", "end"),
    ("playback", "end shift-r +"),
    ("queue", "shift-l"),
    ("pull_request", "j j shift-b"),
    ("history", "shift-h"),
    ("hits", "shift-s t o t"),
    ("logs", "shift-i"),
    ("export", "shift-e"),
];

fn views(columns: u16, rows: u16) -> impl Iterator<Item = (&'static str, &'static str, Bench)> {
    let further = FURTHER_VIEWS.iter().map(move |&(name, keys)| (name, keys, Bench::varied(columns, rows)));
    VIEWS.iter().map(move |&(name, keys)| (name, keys, Bench::new(columns, rows))).chain(further)
}

#[test]
fn the_main_views_look_as_recorded() {
    for (columns, rows) in [(80, 24), (160, 50)] {
        let views = views(columns, rows).map(|(name, keys, mut bench)| (name, bench.press(keys).screen()));
        for (name, screen) in views.chain([("welcome", Bench::empty(columns, rows).screen())]) {
            insta::with_settings!({ prepend_module_to_snapshot => false, omit_expression => true }, {
                insta::assert_snapshot!(format!("{name}_{columns}x{rows}"), screen);
            });
        }
    }
}

#[test]
fn ascii_mode_draws_nothing_else() {
    for (_, keys, mut bench) in views(120, 36) {
        bench.model.appearance.is_ascii = true;
        let screen = bench.press(keys).screen();
        assert!(screen.is_ascii(), "{screen}");
    }
}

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

#[test]
fn the_main_views_look_as_recorded() {
    for (columns, rows) in [(80, 24), (160, 50)] {
        let views = VIEWS.iter().map(|(name, keys)| (*name, Bench::new(columns, rows).press(keys).screen()));
        for (name, screen) in views.chain([("welcome", Bench::empty(columns, rows).screen())]) {
            insta::with_settings!({ prepend_module_to_snapshot => false, omit_expression => true }, {
                insta::assert_snapshot!(format!("{name}_{columns}x{rows}"), screen);
            });
        }
    }
}

#[test]
fn ascii_mode_draws_nothing_else() {
    for (_, keys) in VIEWS {
        let mut bench = Bench::new(120, 36);
        bench.model.appearance.is_ascii = true;
        let screen = bench.press(keys).screen();
        assert!(screen.is_ascii(), "{screen}");
    }
}

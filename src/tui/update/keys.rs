//! Passes each key and paste to whatever has the focus.

use crossterm::event::{KeyCode, KeyEvent};

use super::effect::Effect;
use super::{cards, dashboard, dialogs, forms, inbox, writing};
use crate::tui::appearance::keymap::{Lookup, typed};
use crate::tui::intent::Intent;
use crate::tui::model::Model;
use crate::tui::overlay::{Overlay, Writing};

pub fn press(model: &mut Model, key: KeyEvent) -> Vec<Effect> {
    let mut keys = std::mem::take(&mut model.pending_keys);
    keys.push(key.into());
    let intent = match model.appearance.keymap.look_up(model.contexts(), &keys) {
        // On a question every character begins the answer.
        Lookup::Prefix
            if keys.len() == 1 && typed(key).is_some() && matches!(cards::writing(model), Some(Writing::Answer(_))) =>
        {
            None
        }
        Lookup::Prefix => {
            model.pending_keys = keys;
            return Vec::new();
        }
        Lookup::Found(intent) => Some(intent),
        // A sequence that leads nowhere ends; only text is still typed.
        Lookup::Unbound if keys.len() > 1 && typed(key).is_none() => return Vec::new(),
        Lookup::Unbound => None,
    };
    dispatch(model, intent, if keys.len() > 1 && intent.is_some() { KeyCode::Null.into() } else { key })
}

/// Does what an action's key would do.
pub fn perform(model: &mut Model, intent: Intent) -> Vec<Effect> {
    dispatch(model, Some(intent), KeyCode::Null.into())
}

fn dispatch(model: &mut Model, intent: Option<Intent>, key: KeyEvent) -> Vec<Effect> {
    model.notice = None;
    let mut effects = match (model.overlays.last(), intent) {
        (_, Some(intent @ (Intent::Suspend | Intent::Redraw))) => return dashboard::act(model, intent),
        (Some(_), _) if model.hides_question && intent != Some(Intent::Back) => Vec::new(),
        (Some(Overlay::Inbox(_)), _) => inbox::press(model, intent, key),
        (None | Some(Overlay::Writing(..) | Overlay::Form(_)), Some(Intent::Help)) => {
            dashboard::act(model, Intent::Help)
        }
        (Some(_), _) => dialogs::press(model, intent, key),
        (None, _) if inbox::is_late_decision(model, key) => Vec::new(),
        (None, Some(intent)) => dashboard::act(model, intent),
        (None, None) => Vec::new(),
    };
    model.hides_question &= intent != Some(Intent::Back);
    if !model.is_connected && !matches!(effects.last(), Some(Effect::Quit)) {
        effects.insert(0, Effect::Reconnect);
    }
    effects
}

/// A paste is always text. With no editor open it begins a message.
pub fn paste(model: &mut Model, text: &str) -> Vec<Effect> {
    let mut effects = Vec::new();
    (model.completion, model.pending_keys) = (None, Vec::new());
    model.overlays.pop_if(|overlay| matches!(overlay, Overlay::Help(_)));
    if let [.., Overlay::Form(_), Overlay::Confirm(_)] = model.overlays[..] {
        model.overlays.pop();
    }
    if writing::editor(model).is_none() {
        match (cards::writing(model), model.selected) {
            (Some(purpose), _) => writing::open(model, purpose),
            (None, Some(run)) => writing::open_message(model, run),
            (None, None) => effects = forms::open_new_run(model),
        }
    }
    writing::editor(model).into_iter().for_each(|editor| editor.insert(text));
    effects.extend(dialogs::refilter(model));
    effects
}

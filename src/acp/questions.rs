//! An agent's own questions: an elicitation form, or Qwen's questions inside a permission request.

use serde_json::{Map, Value, json};

use super::json::items;
use crate::problem::{Problem, Result};
use crate::run::{Choice, Question};

/// In one option's label.
const MOST_COMMAS: usize = 20;

/// Asked one field at a time, and answered as a whole.
#[derive(Debug)]
pub struct Form {
    fields: Vec<Field>,
    answers: Map<String, Value>,
    answered: usize,
    /// Set when the form came as a permission request: the option that submits it.
    submit_option: Option<Value>,
}

#[derive(Debug, Default)]
struct Field {
    key: String,
    question: Question,
    /// What each option stands for on the wire.
    values: Vec<Value>,
    value_type: String,
    /// The field that takes an answer that is none of the options.
    companion: Option<String>,
    /// The option to select along with such an answer.
    other: Option<Value>,
}

fn label(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

impl Field {
    fn of_property(key: &str, property: &Value, question: String) -> Self {
        let value_type = property["type"].as_str().unwrap_or("string").to_owned();
        let choices = if value_type == "array" { &property["items"] } else { property };
        let mut field = Self { key: key.to_owned(), ..Self::default() };
        for option in items(&choices["oneOf"]).chain(items(&choices["anyOf"])) {
            let description = option["description"].as_str().unwrap_or_default();
            field.offer(label(option.get("title").unwrap_or(&option["const"])), description, option["const"].clone());
        }
        items(&choices["enum"]).for_each(|value| field.offer(label(value), "", value.clone()));
        if value_type == "boolean" {
            field.offer("Yes".to_owned(), "", true.into());
            field.offer("No".to_owned(), "", false.into());
        }
        if property["_meta"]["codex"]["isOther"] == true {
            field.other = field.question.options.pop().and(field.values.pop());
        }
        field.question.question = question;
        field.question.free_text = field.values.is_empty();
        field.question.multiple = value_type == "array";
        Self { value_type, ..field }
    }

    fn offer(&mut self, label: String, description: &str, value: Value) {
        self.question.options.push(Choice { label, description: description.to_owned() });
        self.values.push(value);
    }

    fn chosen(&self, text: &str) -> Option<Value> {
        let text = text.trim().to_lowercase();
        let mut options = self.question.options.iter().zip(&self.values);
        let found =
            options.find(|(option, value)| option.label.to_lowercase() == text || label(value).to_lowercase() == text);
        found.map(|(_, value)| value.clone())
    }

    /// Options separated by commas. A label may hold commas itself, so the longest that fits is taken.
    fn several(&self, text: &str) -> Option<Vec<Value>> {
        let (parts, mut values, mut first) = (text.split(',').collect::<Vec<_>>(), Vec::new(), 0);
        while first < parts.len() {
            let mut ends = (first + 1..=parts.len().min(first + MOST_COMMAS)).rev();
            let (end, value) = ends.find_map(|end| Some((end, self.chosen(&parts[first..end].join(","))?)))?;
            values.push(value);
            first = end;
        }
        Some(values)
    }

    fn read(&self, text: &str) -> Result<Vec<(String, Value)>> {
        let chosen = if self.value_type == "array" { self.several(text).map(Value::Array) } else { self.chosen(text) };
        let value = match (chosen, &self.companion, self.value_type.as_str()) {
            (Some(value), ..) => value,
            (None, Some(companion), _) => {
                let other = self.other.clone().map(|other| (self.key.clone(), other));
                return Ok(other.into_iter().chain([(companion.clone(), text.into())]).collect());
            }
            _ if !self.question.free_text => {
                let labels: Vec<_> = self.question.options.iter().map(|option| option.label.as_str()).collect();
                let remedy = format!("Answer with one of: {}.", labels.join(", "));
                return Err(Problem::new("this question takes only its own options", remedy));
            }
            (.., "integer") => text.trim().parse::<i64>().map_err(|_| not_a("whole number"))?.into(),
            (.., "number") => text.trim().parse::<f64>().map_err(|_| not_a("number"))?.into(),
            (.., "array") => text.split(',').map(str::trim).collect(),
            _ => text.into(),
        };
        Ok(vec![(self.key.clone(), value)])
    }
}

fn not_a(kind: &str) -> Problem {
    Problem::new(format!("this question takes a {kind}"), "Answer with digits.")
}

impl Form {
    fn new(mut fields: Vec<Field>, submit_option: Option<Value>) -> Self {
        fields.iter_mut().rev().enumerate().for_each(|(later, field)| field.question.remaining = later);
        Self { fields, answers: Map::new(), answered: 0, submit_option }
    }

    pub fn of_elicitation(parameters: &Value) -> Self {
        let message = parameters["message"].as_str().unwrap_or("The agent has a question.");
        let properties: Vec<_> =
            parameters["requestedSchema"]["properties"].as_object().into_iter().flatten().collect();
        let owner = |key: &str| key.strip_suffix("_custom").or(key.strip_suffix("_note")).map(str::to_owned);
        let (companions, own): (Vec<_>, Vec<_>) = properties
            .iter()
            .partition(|(key, _)| owner(key).is_some_and(|owner| properties.iter().any(|(other, _)| **other == owner)));
        let field = |&(key, property): &(&String, &Value)| {
            // Agents differ in whether the question is the message, the title or the description.
            let texts = ["title", "description"].map(|name| property[name].as_str().unwrap_or_default());
            let question = match texts.into_iter().find(|text| text.ends_with('?')) {
                Some(question) if own.len() > 1 || !message.contains('?') => question.to_owned(),
                _ if own.len() == 1 => message.to_owned(),
                _ => format!("{message} {}", texts.into_iter().rev().find(|text| !text.is_empty()).unwrap_or(key)),
            };
            let mut field = Field::of_property(key, property, question);
            let companion = companions.iter().find(|(name, _): &&(&String, &Value)| owner(name).as_ref() == Some(key));
            field.companion = companion.map(|(name, _)| (*name).clone());
            field.question.free_text |= field.companion.is_some();
            field
        };
        let mut fields: Vec<_> = own.iter().map(field).collect();
        if fields.is_empty() {
            fields.push(Field::of_property("", &json!({"enum": ["Accept"]}), message.to_owned()));
        }
        Self::new(fields, None)
    }

    /// Nothing if the request is an ordinary approval.
    pub fn of_permission(parameters: &Value, submit_option: Option<&Value>) -> Option<Self> {
        let call = &parameters["toolCall"];
        let is_question =
            call["_meta"]["toolName"] == "ask_user_question" || call["_meta"]["qwenInteractionKind"] == "user_question";
        Self::of_questions(&call["rawInput"]["questions"], submit_option.filter(|_| is_question)?.clone())
    }

    /// Its answers go by the number of each question, from 0. Nothing if there is none.
    pub(super) fn of_questions(questions: &Value, submit_option: Value) -> Option<Self> {
        let field = |(index, question): (usize, &Value)| {
            let mut field = Field { key: index.to_string(), ..Field::default() };
            field.question = Question {
                question: label(&question["question"]),
                free_text: true,
                multiple: question["multiSelect"] == true,
                ..Question::default()
            };
            for option in items(&question["options"]) {
                field.offer(
                    label(&option["label"]),
                    option["description"].as_str().unwrap_or_default(),
                    option["label"].clone(),
                );
            }
            field
        };
        let fields: Vec<_> = items(questions).enumerate().map(field).collect();
        (!fields.is_empty()).then(|| Self::new(fields, Some(submit_option)))
    }

    /// The next question, until all are answered.
    pub fn question(&self) -> Option<&Question> {
        self.fields.get(self.answered).map(|field| &field.question)
    }

    pub fn answer(&mut self, text: &str) -> Result<()> {
        if let Some(field) = self.fields.get(self.answered) {
            self.answers.extend(field.read(text)?.into_iter().filter(|(key, _)| !key.is_empty()));
            self.answered += 1;
        }
        Ok(())
    }

    pub fn submission(&self) -> Value {
        match &self.submit_option {
            Some(option) => json!({"outcome": {"outcome": "selected", "optionId": option}, "answers": self.answers}),
            None => json!({"action": "accept", "content": self.answers}),
        }
    }

    pub fn refusal(&self) -> Value {
        match self.submit_option {
            Some(_) => json!({"outcome": {"outcome": "cancelled"}}),
            None => json!({"action": "decline"}),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn form(message: &str, properties: Value) -> Form {
        Form::of_elicitation(&json!({"message": message, "requestedSchema": {"properties": properties}}))
    }

    #[test]
    fn free_text_goes_into_the_companion_field() {
        let mut form = form(
            "Codex needs your input to continue.",
            json!({
                "colour": {"title": "Which colour?", "_meta": {"codex": {"isOther": true}},
                           "oneOf": [{"const": "Red"}, {"const": "None of the above"}]},
                "colour_note": {"type": "string"},
            }),
        );
        let question = form.question().unwrap();
        assert_eq!(
            (question.question.as_str(), question.options.len(), question.free_text),
            ("Which colour?", 1, true)
        );
        form.answer("Teal").unwrap();
        assert_eq!(form.submission()["content"], json!({"colour": "None of the above", "colour_note": "Teal"}));
    }

    #[test]
    fn several_fields_are_asked_in_turn_and_keep_their_types() {
        let mut form = form(
            "Set up the export.",
            json!({
                "header": {"type": "boolean", "title": "Write a header?"},
                "rows": {"type": "integer", "title": "Rows"},
                "columns": {"type": "array", "items": {"enum": ["id", "name", "price, net"]}},
            }),
        );
        assert!(form.answer("perhaps").unwrap_err().remedy.contains("Yes, No"));
        form.answer("yes").unwrap();
        assert_eq!(form.question().unwrap().question, "Set up the export. Rows");
        assert!(form.answer("many").is_err());
        form.answer("20").unwrap();
        form.answer("id, Price, net").unwrap();
        assert!(form.question().is_none());
        assert_eq!(form.submission()["content"], json!({"header": true, "rows": 20, "columns": ["id", "price, net"]}));
    }
}

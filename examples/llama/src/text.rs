//! From a user's words to tokens, and back.

use std::path::Path;

use anyhow::{Context, Result, anyhow};
use minijinja::syntax::SyntaxConfig;
use minijinja::{Environment, context};
use serde_json::Value;
use tokenizers::{DecodeOptions, DecodeStream, EncodeOptions, Override, Tokenizer};

use crate::files::{read, read_json, read_optional};

/// A model's tokeniser, and its conventions for a chat.
pub struct Text {
    tokenizer: Tokenizer,
    settings: Value,
    chat_template: Option<String>,
    end_tokens: Vec<u64>,
}

impl Text {
    /// Only `tokenizer.json` and `config.json` must be there.
    pub fn read(folder: &Path) -> Result<Text> {
        let json = |name: &str| match folder.join(name) {
            path if path.exists() => read_json(&path),
            _ => Ok(Value::Null),
        };
        let path = folder.join("tokenizer.json");
        let tokenizer = tokenizers::from_str(&read(&path)?)
            .map_err(|error| anyhow!("cannot understand {}: {error}", path.display()))?;
        let settings = json("tokenizer_config.json")?;
        let chat_template = read_optional(&folder.join("chat_template.jinja"))?;
        let chat_template = chat_template.or(default_template(&settings["chat_template"]).map(str::to_owned));

        let mut end_tokens = vec![];
        for file in [json("config.json")?, json("generation_config.json")?] {
            let ends = &file["eos_token_id"];
            end_tokens.extend(
                ends.as_array()
                    .map_or(std::slice::from_ref(ends), Vec::as_slice)
                    .iter()
                    .filter_map(Value::as_u64),
            );
        }
        Ok(Text { tokenizer, settings, chat_template, end_tokens })
    }

    /// The tokens of a text that is to be continued.
    pub fn encode(&self, text: &str) -> Result<Vec<u32>> {
        self.encode_with(text, true)
    }

    /// Those of a user's message that is to be answered. A model with no chat template just continues it.
    pub fn encode_message(&self, message: &str) -> Result<Vec<u32>> {
        let Some(template) = &self.chat_template else { return self.encode(message) };
        let special = |name: &str| self.settings[name].as_str().or(self.settings[name]["content"].as_str());
        let variables = context! {
            messages => vec![context! { role => "user", content => message }],
            add_generation_prompt => true,
            bos_token => special("bos_token").unwrap_or_default(),
            eos_token => special("eos_token").unwrap_or_default(),
        };
        // These are the settings that transformers renders with.
        let mut environment = Environment::new();
        environment.set_syntax(SyntaxConfig::builder().trim_blocks(true).lstrip_blocks(true).build()?);
        environment.set_unknown_method_callback(minijinja_contrib::pycompat::unknown_method_callback);
        let chat = environment
            .render_str(template, variables)
            .context("the model's chat template failed; try --raw")?;
        // The template has added the special tokens.
        self.encode_with(&chat, false)
    }

    /// Turns the tokens that follow a prompt into text, as soon as they make whole characters.
    pub fn decoder(&self, prompt: &[u32]) -> DecodeStream {
        self.tokenizer.decode_stream(prompt.to_vec(), DecodeOptions::default())
    }

    /// Whether the model ends its text with this token.
    pub fn is_end(&self, token: u32) -> bool {
        self.end_tokens.contains(&token.into())
    }

    fn encode_with(&self, text: &str, adds_special_tokens: bool) -> Result<Vec<u32>> {
        let mut options = EncodeOptions::default();
        options.add_special_tokens = adds_special_tokens;
        // A file may have kept these from its training.
        options.padding = Override::Off;
        options.truncation = Override::Off;
        let encodings = self.tokenizer.encode(text, &options).wait().map_err(|error| anyhow!(error))?;
        Ok(encodings.iter().flat_map(|encoding| encoding.ids()).copied().collect())
    }
}

/// The settings have one template, or a list of named ones.
fn default_template(templates: &Value) -> Option<&str> {
    match templates.as_array() {
        Some(named) => named.iter().find(|own| own["name"] == "default")?["template"].as_str(),
        None => templates.as_str(),
    }
}

//! The library and the program, on a small model that the tests write.

mod tiny;

use std::path::Path;
use std::process::Command;

use indicatif::ProgressBar;
use kernsmith::{Config, Device};
use llama::{Generator, Model, Sampling, Text};
use serde_json::{Map, Value, json};
use tempfile::TempDir;
use tiny::{LETTERS, Tiny};

const CACHE: &str = concat!(env!("CARGO_TARGET_TMPDIR"), "/kernels");
const PROMPT: [u32; 5] = [3, 1, 4, 1, 5];

fn device() -> Device {
    Device::open(&Config::new().cache_dir(CACHE).specialize_in_background(false)).unwrap()
}

fn saved(layers: usize) -> (Tiny, TempDir) {
    let (tiny, folder) = (Tiny::new(layers), TempDir::new().unwrap());
    tiny.save(folder.path());
    (tiny, folder)
}

fn load(device: &Device, folder: &TempDir, format: Option<&str>) -> Model {
    Model::load(device, folder.path(), format.map(|name| name.parse().unwrap()), ProgressBar::hidden())
        .unwrap()
}

#[test]
fn each_steps_logits_are_those_of_plain_loops() {
    let (tiny, folder) = saved(2);
    for (format, tolerance) in [(None, 0.05), (Some("q8_0"), 0.15)] {
        let model = load(&device(), &folder, format);
        let mut generator = Generator::new(&model, &PROMPT, 8, Sampling::default()).unwrap();
        let mut tokens = PROMPT.to_vec();
        while let Some(token) = generator.next().transpose().unwrap() {
            let (found, expected) = (generator.logits().unwrap(), tiny.logits(&tokens).pop().unwrap());
            assert!(
                found.iter().zip(&expected).all(|(a, b)| (a - b).abs() < tolerance),
                "{found:?}, not {expected:?}"
            );
            assert!(found.iter().all(|&logit| logit <= found[token as usize]));
            tokens.push(token);
        }
        assert_eq!(tokens.len(), PROMPT.len() + 8);
    }
}

#[test]
fn a_layer_takes_nine_launches_and_a_token_looks_no_kernel_up() {
    let device = device();
    let lookups = |layers| {
        let model = load(&device, &saved(layers).1, None);
        let start = || Generator::new(&model, &PROMPT, 400, Sampling::default()).unwrap();
        start();
        let before = device.counters().memory_hits;
        let generator = start();
        let after = device.counters().memory_hits;
        assert_eq!(generator.take(4).map(Result::unwrap).count(), 4);
        assert_eq!(device.counters().memory_hits, after);
        after - before
    };
    // One pass reads the prompt, and one is captured.
    assert_eq!(lookups(2) - lookups(1), 2 * 9);
}

#[test]
fn samples_follow_the_softmax_and_the_seed() {
    const DRAWS: u64 = 200;
    const TEMPERATURE: f32 = 0.7;
    let (tiny, folder) = saved(0);
    let model = load(&device(), &folder, None);
    let draw = |seed| {
        Generator::new(&model, &PROMPT, 1, Sampling { temperature: TEMPERATURE, seed })
            .unwrap()
            .next()
            .unwrap()
            .unwrap()
    };
    let draws = Vec::from_iter((0..DRAWS).map(draw));
    assert_eq!(draws[7], draw(7));
    let weights =
        Vec::from_iter(tiny.logits(&PROMPT).pop().unwrap().iter().map(|logit| (logit / TEMPERATURE).exp()));
    for (token, weight) in (0..).zip(&weights) {
        let expected = DRAWS as f32 * weight / weights.iter().sum::<f32>();
        let count = draws.iter().filter(|&&drawn| drawn == token).count() as f32;
        assert!((count - expected).abs() < 4.0 * expected.sqrt() + 1.0, "{count} of {token}, not {expected}");
    }
}

/// What the program prints, or why it failed.
fn run(folder: &Path, arguments: &[&str]) -> Result<String, String> {
    let mut command = Command::new(env!("CARGO_BIN_EXE_llama"));
    let output = command.env("KERNSMITH_CACHE_DIR", CACHE).arg(folder).args(arguments).output().unwrap();
    let [out, error] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    if output.status.success() { Ok(out) } else { Err(error) }
}

#[test]
fn the_program_answers_through_the_chat_template_and_stops_at_the_end() {
    let (_, folder) = saved(2);
    let text = Text::read(folder.path()).unwrap();
    let prompt = text.encode_message("hi").unwrap();
    assert_eq!(prompt, text.encode("<user>hi:").unwrap());
    let model = load(&device(), &folder, None);
    let tokens =
        Vec::from_iter(Generator::new(&model, &prompt, 6, Sampling::default()).unwrap().map(Result::unwrap));
    let expected = String::from_iter(tokens.iter().map(|&token| LETTERS.as_bytes()[token as usize] as char));
    assert_eq!(run(folder.path(), &["hi", "--tokens", "6"]), Ok(format!("{expected}\n")));

    std::fs::write(
        folder.path().join("generation_config.json"),
        format!(r#"{{"eos_token_id": [{}]}}"#, tokens[3]),
    )
    .unwrap();
    let end = tokens.iter().position(|&token| token == tokens[3]).unwrap();
    assert_eq!(run(folder.path(), &["hi"]), Ok(format!("{}\n", &expected[..end])));
}

/// Sets keys in one of a model's JSON files, and saves it as a Windows editor might.
fn edit(folder: &TempDir, file: &str, changes: Value) {
    let path = folder.path().join(file);
    let text = std::fs::read_to_string(&path).unwrap();
    let mut settings: Map<String, Value> = serde_json::from_str(text.trim_start_matches('\u{feff}')).unwrap();
    settings.extend(changes.as_object().unwrap().clone());
    std::fs::write(path, format!("\u{feff}{:#}", Value::from(settings)).replace('\n', "\r\n")).unwrap();
}

#[test]
fn a_prompt_is_the_same_however_its_tokeniser_was_saved() {
    let (_, folder) = saved(0);
    let prompt = || Text::read(folder.path()).unwrap().encode_message("hi").unwrap();
    let expected = prompt();
    let truncation = json!({"direction": "Right", "max_length": 3, "strategy": "LongestFirst", "stride": 0});
    edit(&folder, "tokenizer.json", json!({ "truncation": truncation }));
    assert_eq!(prompt(), expected);

    let template = "{% for message in messages %}\n<user>{{ message.content.strip() }}{% endfor %}\n:";
    edit(
        &folder,
        "tokenizer_config.json",
        json!({"chat_template": [{"name": "default", "template": template}]}),
    );
    assert_eq!(prompt(), expected);
    std::fs::write(folder.path().join("chat_template.jinja"), template.replace('\n', "\r\n")).unwrap();
    assert_eq!(prompt(), expected);
}

#[test]
fn settings_mean_what_they_do_in_transformers() {
    let (_, folder) = saved(1);
    let logits = |changes| {
        edit(&folder, "config.json", changes);
        let model = load(&device(), &folder, None);
        Generator::new(&model, &PROMPT, 1, Sampling::default()).unwrap().logits().unwrap()
    };
    let plain = logits(json!({}));
    assert_eq!(logits(json!({"tie_word_embeddings": true})), plain, "a stored head is used");
    assert_eq!(logits(json!({"sliding_window": 2})), plain, "Llama has no window");
    assert_ne!(logits(json!({"model_type": "mistral", "use_sliding_window": false})), plain);

    edit(&folder, "config.json", json!({"num_key_value_heads": 1}));
    assert!(run(folder.path(), &["hi"]).unwrap_err().contains("the heads in config.json"));
}

#[test]
fn the_program_names_what_is_wrong() {
    let (_, folder) = saved(0);
    let refuses = |arguments: &[&str], words| {
        let message = run(folder.path(), arguments).unwrap_err();
        assert!(message.contains(words), "{message}");
    };
    refuses(&["hi", "--tokens", "600"], "over the model's 512");
    refuses(&["", "--raw"], "no tokens");
    refuses(&["hi", "--temperature=-1"], "temperature");
    edit(&folder, "config.json", json!({"rms_norm_eps": -1e9}));
    refuses(&["hi"], "NaN among the logits of token 1");
    std::fs::write(folder.path().join("config.json"), r#"{"model_type": "gpt2"}"#).unwrap();
    refuses(&["hi"], "the model's type is gpt2");
    std::fs::remove_file(folder.path().join("tokenizer.json")).unwrap();
    refuses(&["hi"], "tokenizer.json");
}

//! Hands the same bytes to every parser, and uses whatever one of them accepts.
#![no_main]

use std::sync::Arc;

use lexmill::bpe::{EncodeOptions, Tokenizer};
use lexmill::crf::{self, formats};
use lexmill::embed::formats::Vectors;
use lexmill::runtime::input::{Layout, TextFile};
use lexmill::runtime::model_file::ModelFile;
use lexmill::{Job, Result};

const TEXT: &str = "Ada's  mill<e> grinds 12 naïve 穀物\n";

fn tokenize(tokenizer: Tokenizer) -> Result<()> {
    for with_spans in [false, true] {
        let options = EncodeOptions { add_special_tokens: true, with_spans, ..Default::default() };
        tokenizer.decode(&tokenizer.encode(TEXT, &options)?.ids.values, with_spans)?;
    }
    Ok(())
}

fn tag(tagger: crf::Tagger, job: &Job) -> Result<()> {
    let mut tokens = crf::Tokens::new(1);
    TEXT.split(' ').for_each(|word| tokens.cells.push(word));
    tokens.end_sentence();
    let (zeros, labels) = (|len| vec![0.0; len], tagger.labels());
    let free = crf::Constraints {
        transitions: zeros(labels * labels),
        start: zeros(labels),
        end: zeros(labels),
    };
    let mut source = std::iter::once(Ok(crf::Sentences::Tokens(tokens)));
    crf::Decoder::new(Arc::new(tagger), free)?
        .run(&mut source, crf::Query::Ranked(2), None, job)
        .map(drop)
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let (job, file) = (Job::new(Some(1)), tempfile::NamedTempFile::new().unwrap());
    let (path, text) = (file.path(), String::from_utf8_lossy(bytes));
    std::fs::write(path, bytes).unwrap();
    let read = |layout| {
        let file = TextFile { path: path.into(), layout, encoding: None, share: (0, 1) };
        file.open()?.try_for_each(|chunk| chunk?.into_texts().map(drop))
    };
    let templates = crf::TemplateOptions {
        lines: text.lines().map(String::from).collect(),
        ..Default::default()
    };
    let _any_error_is_fine = [
        Tokenizer::load(path).and_then(tokenize),
        Tokenizer::from_tiktoken(path, "gpt2", &[]).and_then(tokenize),
        ModelFile::load(path, |file| crf::Tagger::read(&file)).and_then(|tagger| tag(tagger, &job)),
        formats::read_crfsuite(path).map(drop),
        formats::Conll::parse(&formats::Conll::unquoted(&text)).map(drop),
        crf::Templates::new(templates, Default::default()).map(drop),
        Vectors::read(path, None, None, &job).map(drop),
        read(Layout::Records { field: "text".into() }),
        read(Layout::Table { field: "text".into() }),
    ];
});

//! Batches of cut and padded rows.

use lexmill::bpe::{
    self, Clip, Dropout, Encoded, Field, IdWidth, Padding, Side, Strategy, Truncation,
};
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedStr;
use pyo3::types::PyDict;

use crate::arrays::{indices, matrix};
use crate::error::{Result, carried, value_error};
use crate::job::run;
use crate::source::{Source, StringReader};
use numpy::{IntoPyArray, PyArrayMethods};

/// The shape of the rows, as a tuple from Python.
#[derive(FromPyObject)]
pub struct Layout(
    /// The maximum length, the strategy, whether the left side is cut, and the stride.
    Option<(usize, PyBackedStr, bool, Option<usize>)>,
    /// The id, whether the left side is padded, the least width, and its multiple.
    (Option<u32>, bool, usize, usize),
    /// The dtype.
    PyBackedStr,
    /// The outputs beyond the ids and the mask.
    Vec<PyBackedStr>,
    /// For each batch the number of words in each sample, if the texts are words.
    Option<Vec<Vec<usize>>>,
);

fn side(is_left: bool) -> Side {
    if is_left { Side::Left } else { Side::Right }
}

/// Each batch is a function from the indices of the wanted texts, or None, to their parts.
pub fn encode<'py>(
    engine: &bpe::Tokenizer,
    batches: &[Bound<PyAny>],
    options: bpe::EncodeOptions,
    Layout(truncation, (pad_id, pads_left, min_width, multiple_of), dtype, extras, words): Layout,
    job: &Bound<'py, PyAny>,
) -> Result<Bound<'py, PyDict>> {
    let (py, is_pair, adds) = (job.py(), batches.len() == 2, options.add_special_tokens);
    let with_spans = extras.iter().any(|name| name == "offset_mapping");
    let options = bpe::EncodeOptions { add_special_tokens: false, with_spans, ..options };
    let width = IdWidth::named(&dtype)?;
    engine.check_width(width)?;
    let id = pad_id.or_else(|| engine.default_pad_id()).ok_or_else(|| {
        value_error("this tokenizer has neither a pad token nor an end token; pass pad_id=")
    })?;
    if width == IdWidth::U16 && id > u16::MAX.into() {
        return Err(value_error(format!("pad_id={id} does not fit in uint16")));
    }
    let padding = Padding { id, side: side(pads_left), min_width, multiple_of };
    let truncation = truncation.map(|(max_length, strategy, cuts_left, stride)| {
        let (budget, strategy) =
            (engine.budget(max_length, is_pair, adds)?, Strategy::named(&strategy)?);
        lexmill::Result::Ok(Truncation { budget, side: side(cuts_left), strategy, stride })
    });
    let truncation = truncation.transpose()?;
    let enough = truncation
        .filter(|_| !with_spans && words.is_none())
        .and_then(|cut| Some((cut.enough_tokens(is_pair)?, cut.side)));

    let batches: Vec<_> = batches.iter().map(Bound::as_unbound).collect();
    let texts = run(job, |job| {
        let encode = |(index, batch): (usize, &&Py<PyAny>)| {
            // The second texts get draws of their own.
            let reseeded = |own: Dropout| Dropout { seed: own.seed ^ (index as u64) << 63, ..own };
            let options = bpe::EncodeOptions { dropout: options.dropout.map(reseeded), ..options };
            let read = |wanted: Option<&[usize]>, clip: Option<Clip>| {
                Python::attach(|py| {
                    Source::new(&batch.bind(py).call1((wanted,))?, StringReader::new(clip, wanted))
                })
                .map_err(carried)
            };
            let mut encoded = match enough {
                Some((limit, side)) => {
                    let read = |wanted: Option<&[usize]>, clip| read(wanted, Some(clip));
                    engine.encode_at_least(read, limit, side, &options, job)
                }
                None => engine.encode_batch(&mut read(None, None)?, &options, job),
            }?;
            if let Some(lengths) = &words {
                encoded.group_words(&lengths[index]);
            }
            Ok(encoded)
        };
        batches.iter().enumerate().map(encode).collect::<lexmill::Result<Vec<Encoded>>>()
    })?;

    let rows = engine.rows(&texts, adds, truncation, padding)?;
    let (out, shape) = (PyDict::new(py), [rows.samples().len(), rows.width]);
    for name in ["input_ids", "attention_mask"].into_iter().chain(extras.iter().map(|name| &**name))
    {
        let field = match name {
            "input_ids" => Field::Ids,
            "attention_mask" => Field::AttentionMask,
            "token_type_ids" => Field::TypeIds,
            "special_tokens_mask" => Field::SpecialTokensMask,
            "word_ids" => Field::WordIds,
            "offset_mapping" => {
                let spans = rows.spans()?.into_flattened().into_pyarray(py);
                out.set_item(name, spans.reshape([shape[0], shape[1], 2])?)?;
                continue;
            }
            _ => {
                out.set_item(name, indices(py, rows.samples().collect()))?;
                continue;
            }
        };
        let array = match width {
            // Word ids need a sign.
            IdWidth::U16 if field != Field::WordIds => {
                matrix(py, rows.field(field, |value| value as u16)?, shape)?.into_any()
            }
            IdWidth::U32 if field != Field::WordIds => {
                matrix(py, rows.field(field, |value| value as u32)?, shape)?.into_any()
            }
            IdWidth::I64 => matrix(py, rows.field(field, |value| value)?, shape)?.into_any(),
            _ => matrix(py, rows.field(field, |value| value as i32)?, shape)?.into_any(),
        };
        out.set_item(name, array)?;
    }
    Ok(out)
}

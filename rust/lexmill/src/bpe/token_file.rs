//! Streams tokens to a flat file, with the offsets of the documents in a second file beside it.

use std::io::{BufWriter, Seek, Write};
use std::path::Path;

use serde_json::json;

use super::Tokenizer;
use super::encode::{EncodeOptions, Encoded};
use crate::runtime::atomic_file::{AtomicFile, folder_of};
use crate::runtime::input::Source;
use crate::runtime::model_file::ModelWriter;
use crate::runtime::{IoContext, Job, Result, ensure, invalid, memory};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum IdWidth {
    U16,
    U32,
    I32,
    I64,
}

impl IdWidth {
    pub fn named(dtype: &str) -> Result<Self> {
        let all = [Self::U16, Self::U32, Self::I32, Self::I64];
        let found = all.into_iter().find(|width| width.name() == dtype);
        found.ok_or_else(|| invalid!("dtype must be uint16, uint32, int32 or int64, not {dtype}"))
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::U16 => "uint16",
            Self::U32 => "uint32",
            Self::I32 => "int32",
            Self::I64 => "int64",
        }
    }
}

impl Tokenizer {
    pub fn check_width(&self, width: IdWidth) -> Result<()> {
        let size = self.vocab_size();
        ensure!(
            width != IdWidth::U16 || size <= 1 << 16,
            "the {size} ids of this vocabulary do not fit in uint16; use uint32"
        );
        Ok(())
    }

    /// Neither file is touched until all the input has been encoded.
    pub fn encode_to_file(
        &self,
        source: Source,
        [ids_path, index_path]: [&Path; 2],
        width: IdWidth,
        options: &EncodeOptions,
        job: &Job,
    ) -> Result<()> {
        self.check_width(width)?;
        let (mut ids_file, mut index_file) =
            (AtomicFile::create(ids_path)?, AtomicFile::create(index_path)?);
        // The offsets wait on disk too: a billion short documents would not fit in memory.
        let mut offsets =
            BufWriter::new(tempfile::tempfile_in(folder_of(index_path)).for_path(index_path)?);
        offsets.write_all(&0u64.to_le_bytes()).for_path(index_path)?;
        let mut written = 0;
        self.encode_chunks(source, options, job, |Encoded { ids, .. }| {
            for end in &ids.offsets[1..] {
                offsets.write_all(&(written + *end as u64).to_le_bytes()).for_path(index_path)?;
            }
            written += ids.values.len() as u64;
            let values = ids.values.iter();
            match width {
                IdWidth::U16 => ids_file
                    .write(bytemuck::cast_slice(&values.map(|&id| id as u16).collect::<Vec<_>>())),
                IdWidth::U32 | IdWidth::I32 => ids_file.write(bytemuck::cast_slice(&ids.values)),
                IdWidth::I64 => ids_file.write(bytemuck::cast_slice(
                    &values.map(|&id| i64::from(id)).collect::<Vec<_>>(),
                )),
            }
        })?;
        let mapped =
            offsets.rewind().and_then(|()| memory::map(offsets.get_ref())).for_path(index_path)?;
        let mut index = ModelWriter::new("Ragged", &json!({"dtype": width.name()}));
        index.vector::<i64>("offsets", bytemuck::cast_slice(&mapped));
        // The offsets are copied by reading: pages of the mapping would stay resident.
        index_file.write(&index.header())?;
        index_file.copy_from(offsets.get_mut())?;
        index_file.sync()?;
        ids_file.commit()?;
        index_file.commit()
    }
}

//! Arrays that stay in memory up to a budget, and go to a temporary file beyond it.

use std::borrow::Cow;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::sync::Mutex;

use crate::runtime::{IoContext, Result};

enum Block {
    Held(Vec<u32>),
    Spilled { offset: u64, len: usize },
}

pub struct Blocks {
    blocks: Vec<Block>,
    /// Bytes that may still be held.
    room: usize,
    /// Has no name, so it is gone when the process ends, however it ends. It is read rather than
    /// mapped, which keeps it out of the process's resident memory.
    file: Option<Mutex<File>>,
}

fn in_temp_dir<T>(outcome: io::Result<T>) -> Result<T> {
    outcome.or_else(|error| Err(error).for_path(&std::env::temp_dir()))
}

impl Blocks {
    pub fn new(budget: usize) -> Self {
        Self { blocks: Vec::new(), room: budget, file: None }
    }

    pub fn len(&self) -> usize {
        self.blocks.len()
    }

    pub fn len_of(&self, index: usize) -> usize {
        match &self.blocks[index] {
            Block::Held(values) => values.len(),
            Block::Spilled { len, .. } => *len,
        }
    }

    pub fn push(&mut self, mut values: Vec<u32>) -> Result<()> {
        if let Some(room) = self.room.checked_sub(size_of_val(&values[..])) {
            values.shrink_to_fit();
            self.room = room;
            self.blocks.push(Block::Held(values));
            return Ok(());
        }
        let file = match &mut self.file {
            Some(file) => file,
            none => none.insert(Mutex::new(in_temp_dir(tempfile::tempfile())?)),
        };
        let file = file.get_mut().unwrap();
        let offset = in_temp_dir(file.seek(SeekFrom::End(0)))?;
        in_temp_dir(file.write_all(bytemuck::cast_slice(&values)))?;
        self.blocks.push(Block::Spilled { offset, len: values.len() });
        Ok(())
    }

    pub fn get(&self, index: usize) -> Result<Cow<'_, [u32]>> {
        match self.blocks[index] {
            Block::Held(ref values) => Ok(values.into()),
            Block::Spilled { offset, len } => {
                let mut values = vec![0u32; len];
                let mut file = self.file.as_ref().expect("a block was spilled").lock().unwrap();
                in_temp_dir(file.seek(SeekFrom::Start(offset)))?;
                in_temp_dir(file.read_exact(bytemuck::cast_slice_mut(&mut values)))?;
                Ok(values.into())
            }
        }
    }

    /// Gives up the blocks one by one, freeing their memory as it goes.
    pub fn into_blocks(mut self) -> impl Iterator<Item = Result<Vec<u32>>> {
        (0..self.len()).map(move |index| match &mut self.blocks[index] {
            Block::Held(values) => Ok(std::mem::take(values)),
            Block::Spilled { .. } => self.get(index).map(Cow::into_owned),
        })
    }
}

//! lexmill's own file: a safetensors container with a version, a kind and JSON settings.

use std::cmp::Reverse;
use std::fs::File;
use std::io::Read;
use std::ops::Range;
use std::path::Path;

use bytemuck::Pod;
use safetensors::tensor::{Metadata, TensorInfo};
use safetensors::{Dtype, SafeTensors};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::atomic_file::{self, AtomicFile};
use super::memory::{self, CACHE_LINE};
use super::{Buffer, IoContext, MAP_FROM_BYTES, Result, ensure, invalid};

#[cfg(target_endian = "big")]
compile_error!("model files are mapped in place and little-endian");

pub const FORMAT_VERSION: u32 = 2;
const VERSION_KEY: &str = "lexmill";
/// Windows cannot replace a mapped file, so a model there could not be saved where it came from.
pub const MODELS_STAY_MAPPED: bool = !cfg!(windows);

pub trait Element: Pod {
    const DTYPE: Dtype;
}

macro_rules! elements {
    ($($type:ty => $dtype:ident),*) => {
        $(impl Element for $type { const DTYPE: Dtype = Dtype::$dtype; })*
    };
}
elements!(u8 => U8, u16 => U16, u32 => U32, u64 => U64, i64 => I64, f32 => F32, f64 => F64);

struct Array<'a> {
    name: String,
    dtype: Dtype,
    shape: Vec<usize>,
    bytes: &'a [u8],
}

pub struct ModelWriter<'a> {
    kind: String,
    settings: Value,
    arrays: Vec<Array<'a>>,
}

impl<'a> ModelWriter<'a> {
    pub fn new(kind: &str, settings: &impl Serialize) -> Self {
        Self { kind: kind.to_owned(), settings: json!(settings), arrays: Vec::new() }
    }

    /// Adds to the settings, which must be an object.
    pub fn setting(&mut self, name: &str, value: &impl Serialize) {
        self.settings[name] = json!(value);
    }

    pub fn vector<T: Element>(&mut self, name: &str, values: &'a [T]) {
        self.array(name, &[values.len()], values);
    }

    pub fn array<T: Element>(&mut self, name: &str, shape: &[usize], values: &'a [T]) {
        let bytes = bytemuck::cast_slice(values);
        // Widest elements first: the format allows no gaps, and this keeps every array aligned.
        let order = |dtype: Dtype| (Reverse(dtype.bitsize()), dtype != Dtype::F32);
        let place = self.arrays.partition_point(|array| order(array.dtype) <= order(T::DTYPE));
        let array = Array { name: name.to_owned(), dtype: T::DTYPE, shape: shape.to_vec(), bytes };
        self.arrays.insert(place, array);
    }

    /// Written here because the library's writer orders the metadata at random, and equal models
    /// should give equal bytes.
    pub(crate) fn header(&self) -> Vec<u8> {
        let (version, settings) = (FORMAT_VERSION.to_string(), self.settings.to_string());
        let metadata = json!({VERSION_KEY: version, "kind": self.kind, "settings": settings});
        let mut header = json!({"__metadata__": metadata});
        let mut end = 0;
        for Array { name, dtype, shape, bytes } in &self.arrays {
            let data_offsets = (end, end + bytes.len());
            header[name] = json!(TensorInfo { dtype: *dtype, shape: shape.clone(), data_offsets });
            end = data_offsets.1;
        }
        let mut header = header.to_string().into_bytes();
        // The first floats start on a cache line, or else each row of weights would touch one more.
        let wide = self.arrays.iter().filter(|array| array.dtype.bitsize() == 64);
        let around = 8 + wide.map(|array| array.bytes.len()).sum::<usize>();
        header.resize((header.len() + around).next_multiple_of(CACHE_LINE) - around, b' ');
        [&(header.len() as u64).to_le_bytes()[..], &header].concat()
    }

    fn write_to(&self, file: &mut AtomicFile) -> Result<()> {
        file.write(&self.header())?;
        self.arrays.iter().try_for_each(|array| file.write(array.bytes))
    }

    pub fn save(&self, path: &Path) -> Result<()> {
        atomic_file::save(path, |file| self.write_to(file))
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        let header = self.header();
        let arrays = self.arrays.iter().map(|array| array.bytes);
        std::iter::once(&header[..]).chain(arrays).collect::<Vec<_>>().concat()
    }
}

pub struct ModelFile {
    bytes: Buffer<u8>,
    data_start: usize,
    header: Metadata,
}

impl ModelFile {
    /// Whether the bytes start as a safetensors container does: a header length, then `{`.
    pub fn is_start(bytes: &[u8]) -> bool {
        matches!(bytes, [_, _, _, _, 0, 0, 0, 0, b'{', ..])
    }

    /// Never true of a pipe, which would lose what was read from it.
    pub fn is_at(path: &Path) -> Result<bool> {
        let mut start = Vec::new();
        if path.metadata().for_path(path)?.is_file() {
            File::open(path)
                .and_then(|file| file.take(9).read_to_end(&mut start))
                .for_path(path)?;
        }
        Ok(Self::is_start(&start))
    }

    /// Opens a file and builds a model from it. Errors name the file.
    pub fn load<T>(path: &Path, build: impl FnOnce(Self) -> Result<T>) -> Result<T> {
        let file = File::open(path).for_path(path)?;
        let bytes = if file.metadata().for_path(path)?.len() < MAP_FROM_BYTES as u64 {
            std::fs::read(path).for_path(path)?.into()
        } else {
            memory::map(&file).for_path(path)?.into()
        };
        Self::parse(bytes).and_then(build).map_err(|error| error.at(path.display()))
    }

    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        Self::parse(Buffer::copy_of(bytes)?)
    }

    fn parse(bytes: Buffer<u8>) -> Result<Self> {
        let (header_len, header) = SafeTensors::read_metadata(&bytes)
            .map_err(|error| invalid!("not a lexmill model, or cut short or damaged ({error})"))?;
        let file = Self { bytes, data_start: 8 + header_len, header };
        let version = file.metadata(VERSION_KEY)?;
        ensure!(
            version.parse().is_ok_and(|version| (1..=FORMAT_VERSION).contains(&version)),
            "the file has format version {version}, and this lexmill reads up to \
             {FORMAT_VERSION}; upgrade lexmill"
        );
        Ok(file)
    }

    fn metadata(&self, key: &str) -> Result<&str> {
        let value = self.header.metadata().as_ref().and_then(|metadata| metadata.get(key));
        value
            .map(String::as_str)
            .ok_or_else(|| invalid!("a safetensors file, but not a lexmill model"))
    }

    pub fn kind(&self) -> Result<&str> {
        self.metadata("kind")
    }

    /// The settings of a model, which must be of this kind.
    pub fn settings<T: DeserializeOwned>(&self, kind: &str) -> Result<T> {
        let found = self.kind()?;
        ensure!(found == kind, "the file holds a {found}, not a {kind}; use {found}.load");
        serde_json::from_str(self.metadata("settings")?)
            .map_err(|error| invalid!("the file is damaged: {error}"))
    }

    pub fn setting<T: DeserializeOwned>(&self, name: &str) -> Result<T> {
        let settings: Value = self.settings(self.kind()?)?;
        T::deserialize(&settings[name]).map_err(|error| invalid!("the file is damaged: {error}"))
    }

    /// Every array's name, type, shape and place in the file.
    pub fn layout(&self) -> impl Iterator<Item = (String, &TensorInfo, Range<usize>)> {
        self.header.tensors().into_iter().map(|(name, info)| (name, info, self.place(info)))
    }

    fn place(&self, info: &TensorInfo) -> Range<usize> {
        self.data_start + info.data_offsets.0..self.data_start + info.data_offsets.1
    }

    pub fn has(&self, array: &str) -> bool {
        self.header.info(array).is_some()
    }

    pub fn array<T: Element>(&self, name: &str) -> Result<Buffer<T>> {
        let info =
            self.header.info(name).filter(|info| info.dtype == T::DTYPE).ok_or_else(|| {
                invalid!("the file is damaged: it has no {} array {name:?}", T::DTYPE)
            })?;
        let place = self.place(info);
        Ok(match &self.bytes {
            Buffer::Mapped(map, _)
                if MODELS_STAY_MAPPED && place.start.is_multiple_of(align_of::<T>()) =>
            {
                Buffer::Mapped(map.clone(), place)
            }
            bytes => bytemuck::pod_collect_to_vec(&bytes[place]).into(),
        })
    }
}

//! Reading NumPy's `.npz` archives.

use std::io::Read;
use std::path::{Path, PathBuf};

use bytemuck::Pod;
use npyz::{DType, Endianness, NpyHeader, Order, TypeChar};

use crate::error::{printable, shown};
use crate::{Error, Result, source};

/// Deflate shrinks nothing by more than this.
const MOST_COMPRESSION: u64 = 1040;

/// How many elements are read at a time.
const RUN: usize = 1 << 15;

pub(crate) struct Archive {
    path: PathBuf,
    names: Vec<String>,
    /// The size of the file, and of its arrays once unpacked.
    sizes: (u64, u64),
}

/// An array in C order.
pub(crate) struct Array<T> {
    pub(crate) shape: Vec<usize>,
    pub(crate) data: Vec<T>,
}

/// A type that arrays of any numeric type can be read as.
pub(crate) trait Element: Pod + Send {
    /// What the values must be.
    const RANGE: &str;
    /// The kinds whose bytes can be taken as they are, if they have this type's size and pass [`Element::of`].
    const KINDS: &[TypeChar];

    fn of(value: f64) -> Option<Self>;
    fn all_valid(values: &[Self]) -> bool;
}

impl Element for f64 {
    const RANGE: &str = "numbers";
    const KINDS: &[TypeChar] = &[TypeChar::Float];

    fn of(value: f64) -> Option<Self> {
        Some(value)
    }

    fn all_valid(_: &[Self]) -> bool {
        true
    }
}

macro_rules! index_element {
    ($type:ty, $most:expr) => {
        impl Element for $type {
            const RANGE: &str = "whole numbers from 0 up, within the limits on a model's size";
            const KINDS: &[TypeChar] = &[TypeChar::Int, TypeChar::Uint];

            fn of(value: f64) -> Option<Self> {
                (value as Self as f64 == value && value as Self <= $most).then_some(value as Self)
            }

            fn all_valid(values: &[Self]) -> bool {
                values.iter().fold(0, |largest, &value| value.max(largest)) <= $most
            }
        }
    };
}

index_element!(u32, mdp_core::MAX_INDEX as u32);
index_element!(usize, isize::MAX as usize);

impl Archive {
    pub(crate) fn open(path: &Path) -> Result<Self> {
        let file = source::open(path)?;
        let length = file.metadata().map_or(0, |metadata| metadata.len());
        let mut archive = zip::ZipArchive::new(file).map_err(|error| source::unreadable(path, error))?;
        let unpacked = (0..archive.len())
            .map(|index| archive.by_index_raw(index).map_or(0, |entry| entry.size()))
            .fold(0, u64::saturating_add);
        let names = archive
            .file_names()
            .filter_map(|name| Some(name.ok()?.strip_suffix(".npy")?.to_owned()))
            .collect();
        Ok(Self { path: path.into(), names, sizes: (length, unpacked) })
    }

    /// Refuses to keep more bytes than a file of this size can be expected to hold: `kept`, or else all of its arrays.
    pub(crate) fn check_expansion(&self, kept: Option<usize>) -> Result<(), String> {
        source::check_expansion(self.sizes.0, kept.map_or(self.sizes.1, |kept| kept as u64)).map_err(text)
    }

    pub(crate) fn layout(&self, name: &str) -> Result<Layout> {
        self.with_array(name, |layout, _| Ok(layout))
    }

    /// Shows `each` an array's numbers in runs, in the file's order, each with the place of its first.
    pub(crate) fn scan(
        &self,
        name: &str,
        mut each: impl FnMut(usize, &[f64]) -> Result<(), String>,
    ) -> Result<()> {
        self.with_array(name, |layout, bytes| {
            let mut run = vec![0.0; RUN];
            (0..layout.count).step_by(RUN).try_for_each(|first| {
                let run = &mut run[..RUN.min(layout.count - first)];
                layout.fill(bytes, run)?;
                each(first, run)
            })
        })
    }

    pub(crate) fn names(&self) -> &[String] {
        &self.names
    }

    pub(crate) fn has(&self, name: &str) -> bool {
        self.names.iter().any(|known| known == name)
    }

    pub(crate) fn fault(&self, name: &str, message: impl std::fmt::Display) -> Error {
        Error::input(format!("{}, array {}: {}", self.path.display(), shown(name), printable(message)))
    }

    /// Opens an array with a handle of its own, so that several can be read at once.
    fn with_array<R>(
        &self,
        name: &str,
        read: impl FnOnce(Layout, &mut dyn Read) -> Result<R, String>,
    ) -> Result<R> {
        let file = source::open(&self.path)?;
        let length = file.metadata().map_or(0, |metadata| metadata.len());
        let attempt = || {
            let mut archive = zip::ZipArchive::new(file).map_err(text)?;
            let mut entry = archive.by_name(&format!("{name}.npy")).map_err(text)?;
            let stored = entry.compression() == zip::CompressionMethod::Stored;
            let room = entry
                .size()
                .min(entry.compressed_size().min(length) * if stored { 1 } else { MOST_COMPRESSION });
            let result = read(Layout::read(&mut entry, room)?, &mut entry)?;
            // Reading to the end is what checks the checksum.
            std::io::copy(&mut entry.take(1 << 20), &mut std::io::sink()).map_err(text)?;
            Ok(result)
        };
        source::contained(&self.path, || attempt().map_err(|fault: String| self.fault(name, fault)))
    }

    pub(crate) fn array<T: Element>(&self, name: &str) -> Result<Array<T>> {
        self.with_array(name, |layout, bytes| {
            self.check_expansion(Some(layout.count.saturating_mul(size_of::<T>())))?;
            let mut data =
                bytemuck::try_zeroed_vec::<T>(layout.count).map_err(|()| "it does not fit in memory")?;
            data.chunks_mut(RUN).try_for_each(|run| layout.fill(bytes, run))?;
            Ok(Array {
                data: if layout.fortran { in_c_order(&layout.shape, data) } else { data },
                shape: layout.shape,
            })
        })
    }

    /// An array with one axis, or one that is longer than 1.
    pub(crate) fn vector<T: Element>(&self, name: &str) -> Result<Vec<T>> {
        let Array { shape, data } = self.array(name)?;
        if shape.iter().filter(|&&length| length != 1).count() > 1 {
            return Err(self.fault(name, format_args!("its shape is {shape:?}, but it must have one axis")));
        }
        Ok(data)
    }

    /// An array of strings.
    pub(crate) fn texts(&self, name: &str) -> Result<Vec<String>> {
        self.with_array(name, |layout, bytes| {
            if layout.kind != TypeChar::UnicodeStr || layout.swapped || !(4..=1 << 16).contains(&layout.size)
            {
                return Err("it must hold strings".into());
            }
            self.check_expansion(Some(layout.count * (layout.size + 32)))?;
            let mut item = vec![0_u32; layout.size / 4];
            let mut read_text = |_| {
                bytes.read_exact(bytemuck::cast_slice_mut(&mut item)).map_err(text)?;
                item.iter()
                    .take_while(|&&unit| unit != 0)
                    .map(|&unit| char::try_from(unit).map_err(text))
                    .collect()
            };
            (0..layout.count).map(&mut read_text).collect()
        })
    }
}

fn text(error: impl ToString) -> String {
    error.to_string()
}

type Decoder = fn(&[u8]) -> f64;

pub(crate) struct Layout {
    pub(crate) shape: Vec<usize>,
    pub(crate) count: usize,
    kind: TypeChar,
    size: usize,
    swapped: bool,
    pub(crate) fortran: bool,
}

impl Layout {
    /// Reads an array's header, and refuses one that claims more than `room` bytes.
    fn read(bytes: &mut dyn Read, room: u64) -> Result<Self, String> {
        let header = NpyHeader::from_reader(bytes.take(1 << 16)).map_err(text)?;
        let DType::Plain(dtype) = header.dtype() else {
            return Err("records are not supported; save each field as its own array".into());
        };
        let size = dtype.num_bytes().filter(|_| !dtype.uses_pickled_array());
        let size = size
            .ok_or("it holds Python objects; convert it with .astype(float) or .toarray() before saving")?;
        let count = header.shape().iter().try_fold(1_u64, |count, &length| count.checked_mul(length));
        let count = count.filter(|count| count.saturating_mul(size.max(1) as u64) <= room);
        let count = count.ok_or_else(|| {
            format!("its header claims the shape {:?}, which is more than the file holds", header.shape())
        })?;
        Ok(Self {
            shape: header.shape().iter().map(|&length| length as usize).collect(),
            count: count as usize,
            kind: dtype.type_char(),
            size,
            swapped: ![Endianness::of_machine(), Endianness::Irrelevant].contains(&dtype.endianness()),
            fortran: header.order() == Order::Fortran,
        })
    }

    /// Reads the next elements.
    fn fill<T: Element>(&self, bytes: &mut dyn Read, run: &mut [T]) -> Result<(), String> {
        let out_of_range = || format!("it must hold {}", T::RANGE);
        if self.size == size_of::<T>() && T::KINDS.contains(&self.kind) && !self.swapped {
            bytes.read_exact(bytemuck::cast_slice_mut(run)).map_err(text)?;
            return T::all_valid(run).then_some(()).ok_or_else(out_of_range);
        }
        let (decode, mut buffer) = (self.decoder()?, vec![0; run.len() * self.size]);
        bytes.read_exact(&mut buffer).map_err(text)?;
        for (out, item) in run.iter_mut().zip(buffer.chunks_exact_mut(self.size)) {
            if self.swapped {
                item.reverse();
            }
            *out = T::of(decode(item)).ok_or_else(out_of_range)?;
        }
        Ok(())
    }

    fn decoder(&self) -> Result<Decoder, String> {
        macro_rules! from {
            ($type:ty) => {
                |bytes| bytemuck::pod_read_unaligned::<$type>(bytes) as f64
            };
        }
        Ok(match (self.kind, self.size) {
            (TypeChar::Float, 8) => bytemuck::pod_read_unaligned,
            (TypeChar::Float, 4) => from!(f32),
            (TypeChar::Float, 2) => |bytes| half::f16::from_bits(bytemuck::pod_read_unaligned(bytes)).into(),
            (TypeChar::Int, 8) => from!(i64),
            (TypeChar::Int, 4) => from!(i32),
            (TypeChar::Int, 2) => from!(i16),
            (TypeChar::Int, 1) => from!(i8),
            (TypeChar::Uint, 8) => from!(u64),
            (TypeChar::Uint, 4) => from!(u32),
            (TypeChar::Uint, 2) => from!(u16),
            (TypeChar::Uint | TypeChar::Bool, 1) => from!(u8),
            (kind, size) => {
                return Err(format!(
                    "its type {}{size} is not supported; convert it with .astype(float)",
                    kind.to_str()
                ));
            }
        })
    }
}

fn in_c_order<T: Copy>(shape: &[usize], fortran: Vec<T>) -> Vec<T> {
    // Reading the digits of a C index from its fastest axis builds the Fortran index from its slowest.
    let source = |index: usize| {
        shape
            .iter()
            .rev()
            .fold((index, 0), |(rest, source), &length| (rest / length, source * length + rest % length))
            .1
    };
    (0..fortran.len()).map(|index| fortran[source(index)]).collect()
}

//! Reading NumPy's `.npz` archives.

use std::io::Read;
use std::path::{Path, PathBuf};

use bytemuck::Pod;
use npyz::{DType, Endianness, NpyHeader, Order, TypeChar};

use crate::{Error, Result, source};

/// Deflate shrinks nothing by more than this.
const MOST_COMPRESSION: u64 = 1040;

pub(crate) struct Archive {
    path: PathBuf,
    names: Vec<String>,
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
        let archive =
            zip::ZipArchive::new(source::open(path)?).map_err(|error| source::unreadable(path, error))?;
        let names = archive
            .file_names()
            .filter_map(|name| Some(name.ok()?.strip_suffix(".npy")?.to_owned()))
            .collect();
        Ok(Self { path: path.into(), names })
    }

    pub(crate) fn names(&self) -> &[String] {
        &self.names
    }

    pub(crate) fn has(&self, name: &str) -> bool {
        self.names.iter().any(|known| known == name)
    }

    pub(crate) fn fault(&self, name: &str, message: impl std::fmt::Display) -> Error {
        Error::input(format!("{}, array {name}: {message}", self.path.display()))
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
        attempt().map_err(|fault: String| self.fault(name, fault))
    }

    pub(crate) fn array<T: Element>(&self, name: &str) -> Result<Array<T>> {
        self.with_array(name, |layout, bytes| {
            let mut data =
                bytemuck::try_zeroed_vec::<T>(layout.count).map_err(|()| "it does not fit in memory")?;
            let out_of_range = || format!("it must hold {}", T::RANGE);
            if layout.size == size_of::<T>() && T::KINDS.contains(&layout.kind) && !layout.swapped {
                for part in data.chunks_mut(1 << 15) {
                    bytes.read_exact(bytemuck::cast_slice_mut(part)).map_err(text)?;
                    T::all_valid(part).then_some(()).ok_or_else(out_of_range)?;
                }
            } else {
                let (mut buffer, decode) = (Vec::new(), layout.decoder()?);
                for part in data.chunks_mut(1 << 14) {
                    buffer.resize(part.len() * layout.size, 0);
                    bytes.read_exact(&mut buffer).map_err(text)?;
                    for (out, item) in part.iter_mut().zip(buffer.chunks_exact_mut(layout.size)) {
                        if layout.swapped {
                            item.reverse();
                        }
                        *out = T::of(decode(item)).ok_or_else(out_of_range)?;
                    }
                }
            }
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
            if layout.kind != TypeChar::UnicodeStr || layout.swapped || !(1..=1 << 16).contains(&layout.size)
            {
                return Err("it must hold strings".into());
            }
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

struct Layout {
    shape: Vec<usize>,
    count: usize,
    kind: TypeChar,
    size: usize,
    swapped: bool,
    fortran: bool,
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

    fn decoder(&self) -> Result<fn(&[u8]) -> f64, String> {
        macro_rules! from {
            ($type:ty) => {
                |bytes| bytemuck::pod_read_unaligned::<$type>(bytes) as f64
            };
        }
        Ok(match (self.kind, self.size) {
            (TypeChar::Float, 8) => bytemuck::pod_read_unaligned,
            (TypeChar::Float, 4) => from!(f32),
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

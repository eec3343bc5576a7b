//! NumPy's `.npz` archives.

use std::fs::File;
use std::io::{self, BufWriter, Seek, Write};
use std::path::Path;

use bytemuck::Pod;
use indexmap::IndexMap;
use mdp_core::{Label, Labels};
use npyz::{AutoSerialize, DType, WriteOptions, WriterBuilder};
use tempfile::SpooledTempFile;
use zip::ZipWriter;
use zip::write::SimpleFileOptions;

use super::Destination;
use crate::Result;

/// An archive whose arrays arrive in parts, interleaved. The first goes straight to the file, and the others wait
/// their turn in memory or, when large, on disk.
pub(crate) struct Arrays {
    destination: Destination,
    zip: ZipWriter<BufWriter<File>>,
    first: Option<String>,
    waiting: IndexMap<String, SpooledTempFile>,
}

fn options() -> SimpleFileOptions {
    SimpleFileOptions::default().compression_method(zip::CompressionMethod::Stored).large_file(true)
}

impl Arrays {
    pub(crate) fn create(path: &Path) -> Result<Self> {
        let (destination, file) = Destination::create_file(path)?;
        Ok(Self {
            destination,
            zip: ZipWriter::new(BufWriter::new(file)),
            first: None,
            waiting: IndexMap::new(),
        })
    }

    /// Adds the next elements, in C order, of an array that has this shape when it is complete.
    pub(crate) fn extend<T: Pod + AutoSerialize>(
        &mut self,
        name: &str,
        shape: &[usize],
        elements: &[T],
    ) -> Result<()> {
        self.append(name, T::default_dtype(), shape, bytemuck::cast_slice(elements))
    }

    /// Adds a whole array with one axis.
    pub(crate) fn vector<T: Pod + AutoSerialize>(&mut self, name: &str, elements: &[T]) -> Result<()> {
        self.extend(name, &[elements.len()], elements)
    }

    /// Adds labels: as integers if all are, and otherwise as strings.
    pub(crate) fn labels(&mut self, name: &str, labels: &Labels) -> Result<()> {
        let integers: Option<Vec<i64>> = labels
            .iter()
            .map(|label| if let Label::Integer(integer) = label { Some(integer) } else { None })
            .collect();
        match integers {
            Some(integers) => self.vector(name, &integers),
            None => self.texts(name, labels.iter().map(|label| label.to_string())),
        }
    }

    pub(crate) fn texts(
        &mut self,
        name: &str,
        texts: impl ExactSizeIterator<Item = String> + Clone,
    ) -> Result<()> {
        let (width, shape) =
            (texts.clone().map(|text| text.chars().count()).max().unwrap_or(0).max(1), [texts.len()]);
        let dtype = DType::Plain(
            format!("{}U{width}", npyz::Endianness::of_machine().to_str())
                .parse()
                .expect("the type string is valid"),
        );
        self.append(name, dtype.clone(), &shape, &[])?;
        texts.into_iter().try_for_each(|text| {
            let units: Vec<u32> =
                text.chars().map(u32::from).chain(std::iter::repeat(0)).take(width).collect();
            self.append(name, dtype.clone(), &shape, bytemuck::cast_slice(&units))
        })
    }

    fn append(&mut self, name: &str, dtype: DType, shape: &[usize], bytes: &[u8]) -> Result<()> {
        let write = || -> io::Result<()> {
            let is_new = self.first.as_deref() != Some(name) && !self.waiting.contains_key(name);
            if self.first.is_none() {
                self.zip.start_file(format!("{name}.npy"), options())?;
            }
            let mut sink: &mut dyn Write = match self.first.get_or_insert_with(|| name.into()) == name {
                true => &mut self.zip,
                false => self.waiting.entry(name.into()).or_insert_with(|| SpooledTempFile::new(1 << 26)),
            };
            if is_new {
                let shape: Vec<u64> = shape.iter().map(|&length| length as u64).collect();
                WriteOptions::new_header_only()
                    .dtype(dtype)
                    .shape(&shape)
                    .writer(&mut sink)
                    .write_header_only()?;
            }
            sink.write_all(bytes)
        };
        write().map_err(|error| self.destination.failure(error))
    }

    /// Adds the labels of the states, and of the tasks if there are several, and finishes.
    pub(crate) fn finish_with_labels(mut self, states: &Labels, tasks: Option<&[String]>) -> Result<()> {
        self.labels("state", states)?;
        tasks.map_or(Ok(()), |tasks| self.texts("task", tasks.iter().cloned()))?;
        self.finish()
    }

    pub(crate) fn finish(self) -> Result<()> {
        self.close()?.place()
    }

    /// Ends the file, without putting it in place yet.
    pub(crate) fn close(self) -> Result<Destination> {
        let Self { destination, mut zip, waiting, .. } = self;
        let write = || {
            for (name, mut array) in waiting {
                zip.start_file(format!("{name}.npy"), options())?;
                array.rewind()?;
                io::copy(&mut io::BufReader::with_capacity(1 << 20, array), &mut zip)?;
            }
            zip.finish()?.flush()
        };
        destination.close(write())
    }
}

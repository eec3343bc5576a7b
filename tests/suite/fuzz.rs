//! Damaged files, which must be read or refused and never cause a panic.
//!
//! Each test damages a few hundred copies of valid files. `cargo xtask fuzz` sets `FUZZ_SECONDS`, and they then go on
//! from fresh seeds for that long. An archive is unpacked first, so that its checksums do not hide the damage.

use std::io::{Cursor, Read, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime};

use mdp_horizon::{Horizon, Keep};
use mdp_tools::{CountedLog, Log, Model, ModelFormat, PolicySource, ReadOptions, TaskFile};
use rand::{Rng, RngExt};

use crate::models::generator;

const MODEL: &str = "state,action,next_state,probability,reward,reward_wear\nnew,work,new,0.75,1,0\nnew,work,worn,1/4,1,0\n\
                     new,fix,new,100%,-1,2\nworn,work,worn,1,0.2,0\nworn,fix,7,1,-0.3,1\n7,work,7,1,0,0\n";
const RICH: &str = "sep=;\nstate;action;next_state;probability;reward;gamma;terminated;lambda;count;t\n\"a;\"\"b\";x;c;0,5;1;0,9;no;0;3;\n\
                    \"a;\"\"b\";x;c;0,5;2;1;yes;1;3;\nc;x;c;1;0;0,5;;0;1;\nc;y;c;1;5;0,5;;0;1;1\r\n";
const TASKS: &str = "[[task]]\nname = \"a\"\ngamma = 0.9\nreward = 0\nlambda = 0.5\ninterest = 1\n[[task.rule]]\naction = [\"work\", \"fix\"]\n\
                     next_state = 7\nself_loop = true\ngamma = 0\nreward = 1\n[[task]]\nname = \"b\"\nreward = \"wear\"\npolicy = \"uniform\"\n";
const TOKENS: &[&str] = &[
    "0",
    "1",
    "2",
    "-1",
    "7",
    "1e308",
    "1e-320",
    "nan",
    "inf",
    "4294967295",
    "4294967296",
    "1999999999",
    "1000000000000",
    "18446744073709551615",
    "1/0",
    "0.5",
    "\"",
    "'",
    ",",
    ";",
    ":",
    "[",
    "]",
    "{",
    "}",
    "(",
    ")",
    " ",
    "\t",
    "\n",
    "\r",
    "#",
    "@",
    "$a",
    "é",
    "\0",
    "\u{feff}",
    "%",
    "*",
    "true",
    "True",
    "null",
    "=",
    "<U0",
    "<f2",
    ">i8",
    "|b1",
    "rational",
    "states",
    "branches",
];

fn damage(bytes: &mut Vec<u8>, random: &mut impl Rng) {
    for _ in 0..random.random_range(1..=3) {
        let (at, other) = (random.random_range(0..=bytes.len()), random.random_range(0..=bytes.len()));
        let (end, token) = (
            bytes.len().min(at + random.random_range(0..12)),
            TOKENS[random.random_range(0..TOKENS.len())].bytes(),
        );
        let line = |at: usize| {
            let start = bytes[..at].iter().rposition(|&byte| byte == b'\n').map_or(0, |end| end + 1);
            start
                ..bytes[at..]
                    .iter()
                    .position(|&byte| byte == b'\n')
                    .map_or(bytes.len(), |length| at + length + 1)
        };
        let word = at..at
            + bytes[at..].iter().take_while(|byte| byte.is_ascii_alphanumeric() || **byte == b'.').count();
        let (place, new): (_, Vec<u8>) = match random.random_range(0..12) {
            0 => (at..end, Vec::new()),
            1 => (at..at, token.collect()),
            2 | 3 => (word, token.collect()),
            4 => (line(at), Vec::new()),
            5 => (line(at).start..line(at).start, bytes[line(other)].to_vec()),
            6 => (at..end, (at..end).map(|_| [0, 1, 0x7F, 0x80, 0xFF][other % 5]).collect()),
            7 => (at..end, token.chain(std::iter::repeat(b' ')).take(end - at).collect()),
            8 if other % 4 == 0 => (at..bytes.len(), Vec::new()),
            9 => (
                at..end.min(at + 1),
                bytes[at..end.min(at + 1)].iter().map(|byte| byte ^ 1 << (other % 8)).collect(),
            ),
            _ => (
                at..end.min(at + 1),
                (at..end.min(at + 1))
                    .map(|_| if other % 2 == 0 { random.random() } else { other as u8 / 2 % 5 })
                    .collect(),
            ),
        };
        bytes.splice(place, new);
    }
}

/// A file's members, or the file itself under an empty name.
fn unpack(name: &str, bytes: &[u8]) -> Vec<(String, Vec<u8>)> {
    let all = |reader: &mut dyn Read| {
        let mut bytes = Vec::new();
        reader.read_to_end(&mut bytes).map(|_| bytes).unwrap()
    };
    if name.ends_with(".umb") {
        let mut archive = tar::Archive::new(flate2::read::GzDecoder::new(bytes));
        let entries = archive.entries().unwrap().map(Result::unwrap);
        entries.map(|mut entry| (entry.path().unwrap().display().to_string(), all(&mut entry))).collect()
    } else if let Ok(mut archive) = zip::ZipArchive::new(Cursor::new(bytes)) {
        let names: Vec<String> = archive.file_names().map(|name| name.unwrap().into()).collect();
        names
            .into_iter()
            .map(|name| (all(&mut archive.by_name(&name).unwrap()), name))
            .map(|(bytes, name)| (name, bytes))
            .collect()
    } else {
        vec![(String::new(), bytes.into())]
    }
}

fn pack(name: &str, members: &[(String, Vec<u8>)]) -> Vec<u8> {
    if name.ends_with(".umb") {
        let mut archive = tar::Builder::new(Vec::new());
        for (name, bytes) in members {
            let mut header = tar::Header::new_ustar();
            header.set_size(bytes.len() as u64);
            archive.append_data(&mut header, name, &bytes[..]).unwrap();
        }
        return archive.into_inner().unwrap();
    } else if members[0].0.is_empty() {
        return members[0].1.clone();
    }
    let mut archive = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for (name, bytes) in members {
        archive
            .start_file(
                name,
                zip::write::SimpleFileOptions::default().compression_method(zip::CompressionMethod::Stored),
            )
            .unwrap();
        archive.write_all(bytes).unwrap();
    }
    archive.finish().unwrap().into_inner()
}

struct Bench {
    folder: PathBuf,
    model: Model,
}

impl Bench {
    /// The folder is left behind only by a failure, with the file that caused it.
    fn new() -> Self {
        let folder = tempfile::Builder::new().prefix("fuzz-").tempdir().unwrap().keep();
        std::fs::write(folder.join("clean.csv"), MODEL).unwrap();
        let mut model = Model::read(folder.join("clean.csv"), &ReadOptions::default()).unwrap();
        model.sets.insert("old one".into(), vec![1, 2]);
        Self { folder, model }
    }

    fn text(&self, name: &'static str, text: &str) -> &'static str {
        std::fs::write(self.folder.join(name), text).map(|()| name).unwrap()
    }

    fn written(&self, name: &'static str, format: Option<ModelFormat>) -> &'static str {
        let mut model = self.model.clone();
        if format.is_some() {
            model.columns.rewards.truncate(1);
            model.columns.gamma = Some(mdp_core::Signal::per_state(vec![0.9, 0.5, 0.9]));
        }
        model.write(&self.folder.join(name), format).map(|_| name).unwrap()
    }

    /// Damages each file in turn. `read` says whether it was accepted.
    fn run(self, files: &[&str], read: impl Fn(&Path, &Model) -> bool) {
        let seconds =
            std::env::var("FUZZ_SECONDS").ok().map(|seconds| Duration::from_secs(seconds.parse().unwrap()));
        let seed = seconds.map_or(0, |_| SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs());
        let (mut random, started, mut counts) = (generator(seed), Instant::now(), [0; 2]);
        let originals: Vec<Vec<u8>> =
            files.iter().map(|name| std::fs::read(self.folder.join(name)).unwrap()).collect();
        assert!(files.iter().all(|name| read(&self.folder.join(name), &self.model)));
        println!("working in {} from seed {seed}", self.folder.display());
        let goes_on =
            |&(tried, _): &(usize, _)| seconds.map_or(tried < 400, |seconds| started.elapsed() < seconds);
        for (_, (name, original)) in files.iter().zip(&originals).cycle().enumerate().take_while(goes_on) {
            let (mut members, path) = (unpack(name, original), self.folder.join(name));
            let (victim, outside) = (random.random_range(0..members.len()), random.random_range(0..10));
            match outside {
                0 => {}
                1 if members.len() > 1 => _ = members.remove(victim),
                _ => damage(&mut members[victim].1, &mut random),
            }
            let mut bytes = pack(name, &members);
            if outside == 0 {
                damage(&mut bytes, &mut random);
            }
            std::fs::write(&path, bytes).unwrap();
            counts[usize::from(read(&path, &self.model))] += 1;
            std::fs::write(&path, original).unwrap();
        }
        println!("{files:?}: {} refused, {} accepted", counts[0], counts[1]);
        assert!(counts[0] > 0 && counts[1] > 0);
        std::fs::remove_dir_all(&self.folder).unwrap();
    }
}

/// Reads a model, and uses it if it is accepted.
fn model(path: &Path, _: &Model) -> bool {
    let Ok(model) = Model::read(path, &ReadOptions::default()) else { return false };
    if let Ok(task) = model.task(None, model.columns.gamma.is_none().then_some(0.9)) {
        _ = Horizon::new(&task, 3).plan_keeping(Keep::FirstStage).map_err(|error| model.explain(error));
        _ = mdp_discount::solve(&task).map_err(|error| model.explain(error));
    }
    true
}

#[test]
fn tables() {
    let bench = Bench::new();
    let files = [
        bench.text("a.csv", MODEL),
        bench.text("b.csv", RICH),
        bench.text("c.tsv", &MODEL.replace(',', "\t")),
    ];
    bench.run(&files, model);
}

#[test]
fn other_tables() {
    let bench = Bench::new();
    let files = [
        bench.text("policy.csv", "state,action,probability\nnew,work,0.5\nnew,fix,0.5\nworn,fix,1\n"),
        bench.text("start.csv", "state,probability\nnew,0.5\n7,0.5\n"),
        bench.text("features.csv", "state,feature,value\nnew,a,1\nworn,b,2\n7,a,1\n"),
        bench.text(
            "log.csv",
            "episode,state,action,reward,terminated\n1,a,x,0,0\n2,a,y,1,0\n1,b,x,2,1\n2,b,y,0,1\n",
        ),
        bench.text(
            "counts.csv",
            "state,action,next_state,reward,done,count\na,x,b,1,false,3\nb,x,a,0,true,1\n",
        ),
    ];
    bench.run(&files, |path, model| {
        let (task, logs) = (model.task(None, Some(0.9)).unwrap(), [path.to_owned()]);
        PolicySource::read(model, Some(path), None)
            .and_then(|policy| policy.policy(model, &task, &[]))
            .is_ok()
            | model.read_start(path.to_str().unwrap(), None).is_ok()
            | model.read_features(path, None).is_ok()
            | CountedLog::read(&logs, &Default::default())
                .and_then(|log| log.learn(0.0, 0.0, Default::default()))
                .is_ok()
            | Log::read(&logs, &Default::default(), &[]).is_ok()
    });
}

#[test]
fn task_files() {
    let bench = Bench::new();
    let files = [bench.text("t.toml", TASKS)];
    bench.run(&files, |path, model| {
        TaskFile::read(path, model, None).is_ok_and(|file| {
            (0..file.names().len()).all(|index| file.task(index, Default::default()).is_ok())
        })
    });
}

#[test]
fn drn() {
    let bench = Bench::new();
    let files = [bench.text("a.drn", include_str!("../fixtures/coin.drn")), bench.written("b.drn", None)];
    bench.run(&files, model);
}

#[test]
fn prism() {
    let bench = Bench::new();
    let files = [
        bench.written("m.tra", None),
        "m.lab",
        "m1.trew",
        bench.text("m2.srew", "3 1\n0 1.5\n"),
        bench.text("r.tra", "2 3\n0 0.25:0 0.75:1\n1 1:1\n"),
    ];
    bench.run(&files, |path, clean| {
        model(&path.with_file_name(if path.ends_with("r.tra") { "r.tra" } else { "m.tra" }), clean)
    });
}

#[test]
fn umb() {
    let bench = Bench::new();
    let files = [bench.written("m.umb", None)];
    bench.run(&files, model);
}

#[test]
fn json() {
    let bench = Bench::new();
    let gym = r#"{"0": {"0": [[0.5, 0, 1, false], [0.5, 1, 0, true]]}, "1": {"0": [[1.0, 1, 0, true]]}}"#;
    let files = [bench.text("a.json", include_str!("../fixtures/model-v1.json")), bench.text("b.json", gym)];
    bench.run(&files, model);
}

#[test]
fn npz() {
    let bench = Bench::new();
    let files = [
        bench.written("a.npz", None),
        bench.written("b.npz", Some(ModelFormat::Quantecon)),
        bench.written("c.npz", Some(ModelFormat::Pymdptoolbox)),
    ];
    bench.run(&files, model);
}

#[test]
fn parquet() {
    let bench = Bench::new();
    let files = [bench.written("m.parquet", None)];
    bench.run(&files, model);
}

#[test]
fn workbooks() {
    let bench = Bench::new();
    let files = [bench.written("m.xlsx", None)];
    bench.run(&files, model);
}

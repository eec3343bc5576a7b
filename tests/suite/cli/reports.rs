//! The HTML reports.

use std::process::Command;

use super::Folder;

const HOSTILE: &str = "state,action,next_state,probability,reward\n<script>alert(1)</script>,<img src=x>,</svg>,1,1\n\
                       <script>alert(1)</script>,b,<script>alert(1)</script>,1,0\n</svg>,b,<script>alert(1)</script>,1,0\n";

/// A command for each kind of page, and a figure that it must have.
const PAGES: [(&str, &str); 8] = [
    ("solve example:gridworld --gamma 0.9", "An arrow points"),
    ("solve m.csv --gamma 0.9", "States that take each action"),
    (
        "rollout m.csv --policy uniform --horizon 9 --start uniform --risk --sample 50 -o log.csv",
        "Distribution of the return",
    ),
    ("learn log.csv -o learned.csv", "The pairs seen least"),
    ("compare m.csv learned.csv --horizon 9 --start uniform", "cost the most: true"),
    ("analyze m.csv --policy uniform --gamma 0.9", "Contraction against λ"),
    ("td m.csv --policy uniform --gamma 0.9 --steps 500", "Learning curves"),
    ("epsilon example:four-rooms --gamma 0.9", "Where the optimal policy changes"),
];

#[test]
fn every_page_has_its_figures_and_keeps_labels_as_text() {
    let folder = Folder::with(&[("m.csv", HOSTILE)]);
    for (command, figure) in PAGES {
        folder.json(&format!("{command} --report r.html"));
        let page = folder.read("r.html");
        assert!(page.contains(figure), "{command}");
        assert!(
            ["<script", "<img", "http:", "https:", "NaN"].iter().all(|text| !page.contains(text)),
            "{command}"
        );
    }
}

#[test]
fn a_large_model_makes_a_small_page() {
    let folder = Folder::with(&[]);
    for model in ["gridworld:size=300", "random:states=90000"] {
        folder.json(&format!("solve example:{model} --horizon 2 -o v.npz --report r.html"));
        assert!(folder.read("r.html").len() < 500_000);
    }
}

/// Each page is shown in a frame as wide as a phone, and the browser says how wide it came out.
#[test]
#[ignore = "needs Chromium on the PATH, or named by CHROMIUM"]
fn a_browser_lays_every_page_out_within_a_phone() {
    let folder = Folder::with(&[("m.csv", HOSTILE)]);
    let mut frames = String::new();
    for (command, _) in PAGES {
        folder.json(&format!("{command} --report r.html"));
        frames += &format!(
            "<iframe width=360 srcdoc=\"{}\"></iframe>",
            folder.read("r.html").replace('&', "&amp;").replace('"', "&quot;")
        );
    }
    let measure = "onload = () => document.body.textContent = [...document.querySelectorAll('iframe')].map(({contentDocument: page}) => \
                   page.documentElement.scrollWidth <= 360 && page.querySelector('figure').offsetHeight > 40 && !page.images.length).join()";
    folder.write(
        "all.html",
        format!("<!doctype html><meta charset=utf-8><script>{measure}</script><body>{frames}"),
    );
    let mut browser = Command::new(std::env::var_os("CHROMIUM").unwrap_or_else(|| "chromium".into()));
    browser.args([
        "--headless",
        "--disable-gpu",
        "--no-first-run",
        "--disable-background-networking",
        "--disable-component-update",
        "--dump-dom",
    ]);
    // Chromium refuses to start its sandbox as root.
    #[cfg(unix)]
    browser.args(
        (std::os::unix::fs::MetadataExt::uid(&folder.path("all.html").metadata().unwrap()) == 0)
            .then_some("--no-sandbox"),
    );
    let shown = browser
        .arg(format!("--user-data-dir={}", folder.path("profile").display()))
        .arg(folder.path("all.html"))
        .output()
        .unwrap();
    let shown = String::from_utf8_lossy(&shown.stdout);
    assert!(shown.contains(&format!("<body>{}</body>", ["true"; PAGES.len()].join(","))), "{shown}");
}

//! Finds every page of the manual, and writes a doc test for each of its Rust blocks.

use std::error::Error;
use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::{env, fs};

use pulldown_cmark::{CodeBlockKind, Event, Parser, Tag};

const ROOT: &str = "../..";

fn main() -> Result<(), Box<dyn Error>> {
    let (mut unread, mut tests) =
        (Vec::from(["README.md", "docs"].map(PathBuf::from)), String::new());
    while let Some(name) = unread.pop() {
        let path = Path::new(ROOT).join(&name);
        println!("cargo::rerun-if-changed={}", path.display());
        if path.is_dir() {
            for entry in path.read_dir()? {
                unread.push(name.join(entry?.file_name()));
            }
        } else if name.extension().is_some_and(|extension| extension == "md") {
            let page = name.to_string_lossy().replace(|c: char| !c.is_alphanumeric(), "_");
            for (line, test) in doc_tests(&fs::read_to_string(path)?) {
                writeln!(tests, "#[doc = {test:?}]\nmod {}_line_{line} {{}}", page.to_lowercase())?;
            }
        }
    }
    Ok(fs::write(Path::new(&env::var("OUT_DIR")?).join("blocks.rs"), tests)?)
}

/// Each Rust block's line, and its text for rustdoc.
fn doc_tests(page: &str) -> Vec<(usize, String)> {
    let (mut events, mut tests) = (Parser::new(page).into_offset_iter(), Vec::new());
    while let Some((event, place)) = events.next() {
        let Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(info))) = event else { continue };
        let words = Vec::from_iter(info.split([',', ' ']));
        if matches!(words[0], "rust" | "rs" | "no_run" | "ignore") {
            let text = |(event, _)| {
                if let Event::Text(text) = event { Some(text.into_string()) } else { None }
            };
            let code: String = events.by_ref().map_while(text).collect();
            tests.push((page[..place.start].lines().count() + 1, doc_test(&code, &words)));
        }
    }
    tests
}

fn doc_test(code: &str, words: &[&str]) -> String {
    let runs = code.contains("assert") && !words.contains(&"no_run");
    let is_whole =
        code.contains("fn main(") || code.lines().last().is_some_and(|last| last.contains("Ok::<"));
    let main = "fn main() -> Result<(), Box<dyn std::error::Error>>";
    let program = match () {
        () if words.contains(&"ignore") => "compile_error!(\"no block may say `ignore`\");".into(),
        () if is_whole => code.into(),
        () if code.contains(".await") => format!(
            "#[tokio::main(flavor = \"current_thread\")]\nasync {main} {{\n{code}Ok(())\n}}"
        ),
        () => format!("{main} {{\n{code}Ok(())\n}}"),
    };
    format!("```{}\n{program}\n```", if runs { "" } else { "no_run" })
}

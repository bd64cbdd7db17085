//! One self-contained page for each result. Users' text goes in only through templates that escape it.

mod control;
mod curves;
mod fit;
mod plot;
mod portrait;
mod process;
mod typeset;

use maud::{DOCTYPE, Markup, PreEscaped, html};

pub use control::control;
pub use fit::fit;
pub use process::process;

use crate::findings::Lines;
use plot::Plot;

const MOST_LINES: usize = 120;

/// What a page says, and the files that go with it.
pub struct Report {
    pub body: Markup,
    pub files: Vec<(&'static str, String)>,
}

pub fn page(title: &str, findings: &Lines, doubts: &[String], body: &Markup, command: &str) -> String {
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'";
                title { (title) }
                style { (PreEscaped(include_str!("style.css"))) }
            }
            body {
                h1 { (title) }
                (table(&findings[..findings.len().min(MOST_LINES)]))
                @for doubt in doubts.iter().take(MOST_LINES) { p { b { "In doubt: " } (doubt) } }
                (body)
                h2 { "To do this again" }
                pre { (command) }
                p { "Made by Saltus " (env!("CARGO_PKG_VERSION")) "." }
            }
        }
    };
    page.into_string()
}

fn table(lines: &[(String, String)]) -> Markup {
    html! { table { @for (label, text) in lines { tr { th { (label) } td { (text) } } } } }
}

fn plots(wide: &[Plot], narrow: &[Plot]) -> Markup {
    html! {
        div.plots {
            @for plot in wide { div.wide { (PreEscaped(plot.svg())) } }
            @for plot in narrow { div { (PreEscaped(plot.svg())) } }
        }
    }
}

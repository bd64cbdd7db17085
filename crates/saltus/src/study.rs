//! A model with all that is said of it, as a folder holds them.

use std::io;
use std::path::Path;

use saltus_data::{Events, Staged};
use serde::Serialize;
use serde_json::Value;

use crate::findings::{self, Lines};
use crate::report::{self, Report};
use crate::{ControlFit, Error, Fit, Model, ProcessFit, Result};

/// The result of a fit, of a point process or of control, ready to be shown and saved.
#[derive(Clone, Debug)]
pub struct Study {
    /// What was learned.
    pub model: Model,
    /// As `summary.json` has it.
    pub summary: Value,
    /// The same in words: lines of text, each after a label that may be empty.
    pub findings: Vec<(String, String)>,
    /// What went wrong or is in doubt.
    pub doubts: Vec<String>,
    /// The name and the text of `report.html`, of any plots, and of a fit's `model.toml`.
    pub pages: Vec<(String, String)>,
    /// A fit's curves at the data's rows.
    pub fitted: Option<crate::Runs>,
}

impl Study {
    /// The summary's file within the folder.
    pub const SUMMARY: &str = "summary.json";
    /// The report's file within the folder.
    pub const REPORT: &str = "report.html";
    /// The fitted model, as a model file.
    pub const MODEL_FILE: &str = "model.toml";
    /// The fitted curves at the data's rows.
    pub const FITTED: &str = "fitted.csv";

    /// With no pages.
    fn outline(model: Model, summary: &impl Serialize, (findings, doubts): (Lines, Vec<String>)) -> Self {
        let mut summary = serde_json::to_value(summary).expect("a summary is plain data");
        summary["findings"] = serde_json::json!(findings);
        Study { model, summary, findings, doubts, pages: Vec::new(), fitted: None }
    }

    fn new(
        model: Model,
        summary: &impl Serialize,
        words: (Lines, Vec<String>),
        (title, report): (&str, Report),
        command: &str,
    ) -> Self {
        let page = (Self::REPORT, report::page(title, &words.0, &words.1, &report.body, command));
        let pages = [page].into_iter().chain(report.files).map(|(name, text)| (name.to_owned(), text)).collect();
        Study { pages, ..Self::outline(model, summary, words) }
    }

    /// All but the pages, which take longer than a small fit does.
    #[doc(hidden)]
    pub fn outline_of(fit: &Fit) -> Self {
        Self::outline(
            fit.model.clone().on(None),
            &fit.summary,
            (findings::fit(&fit.summary), findings::doubts(&fit.summary)),
        )
    }

    /// `command` is what the report says would do the same again.
    pub fn of_fit(fit: Fit, command: &str) -> Self {
        // A model whose predictions are refused is still worth saving.
        let plain = |fault: Error| Report { body: maud::html! { p { "No plots: " (fault) } }, files: Vec::new() };
        let fitted = fit.fitted();
        let mut report = report::fit(&fit, &fitted).unwrap_or_else(plain);
        report.files.push((Self::MODEL_FILE, fit.to_toml()));
        let fitted = Some(fitted.into_owned());
        let words = (findings::fit(&fit.summary), findings::doubts(&fit.summary));
        Study {
            fitted,
            ..Self::new(fit.model.on(None), &fit.summary, words, ("What the system does", report), command)
        }
    }

    /// Of a point process, and the events that it was fitted to.
    pub fn of_process(fit: ProcessFit, data: &Events, command: &str) -> Result<Self> {
        let report = ("When the events come", report::process(&fit, data)?);
        Ok(Self::new(fit.model, &fit.summary, (findings::process(&fit.summary), Vec::new()), report, command))
    }

    /// Of a policy.
    pub fn of_control(fit: ControlFit, command: &str) -> Result<Self> {
        let report = ("When to switch", report::control(&fit)?);
        let failed = "the policy's runs cannot be solved to the end; `simulate` gives the reason";
        let doubts = fit.summary.reward.is_nan().then(|| failed.to_owned()).into_iter().collect();
        Ok(Self::new(fit.model, &fit.summary, (findings::control(&fit.summary), doubts), report, command))
    }

    /// The pages, and after them `fitted.csv` if there is one.
    pub fn into_texts(mut self) -> Vec<(String, String)> {
        if let Some(fitted) = &self.fitted {
            let mut table = Vec::new();
            saltus_data::write_csv(fitted, &mut table).expect("memory can be written to");
            self.pages.push((Self::FITTED.to_owned(), String::from_utf8(table).expect("its cells are text")));
        }
        self.pages
    }

    /// The findings as plain text.
    pub fn text(&self) -> String {
        findings::as_text(&self.findings)
    }

    /// Writes the model, its summary and its pages to a folder. No file is replaced until all have been written.
    pub fn save(&self, folder: impl AsRef<Path>) -> Result<()> {
        let (folder, model) = (folder.as_ref(), self.model.to_bytes());
        let summary = serde_json::to_string_pretty(&self.summary).expect("a summary is plain data") + "\n";
        let pages = self.pages.iter().map(|(name, text)| (name.as_str(), text.as_bytes()));
        let files = pages.chain([(Self::SUMMARY, summary.as_bytes()), (Model::FILE_NAME, &model[..])]);
        let stage = |(name, bytes): (&str, &[u8])| Staged::new(&folder.join(name), |out| out.write_all(bytes));
        let table = |runs| Staged::new(&folder.join(Self::FITTED), |out| saltus_data::write_csv(runs, out));
        std::fs::create_dir_all(folder)
            .and_then(|()| files.map(stage).chain(self.fitted.iter().map(table)).collect::<io::Result<Vec<_>>>())
            .and_then(|staged| staged.into_iter().try_for_each(Staged::commit))
            .map_err(|error| Error(format!("{}: cannot be written: {error}", folder.display())))
    }
}

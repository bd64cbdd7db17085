//! Thresholds, marks, controls and rewards, written out as ordinary states and events.

use saltus_graph::formula::names_in;
use saltus_solve::{Direction, Draw};

use super::entries::{EventEntry, File, Formula, Trigger};

pub const REWARD: &str = "reward";

impl File {
    /// A name that the file cannot have used.
    pub(super) fn unused(&self, stem: impl std::fmt::Display) -> String {
        format!("{}{stem}", self.prefix)
    }

    /// Adds a state that no table shows, and gives its name and index.
    pub(super) fn hide(&mut self, stem: &str, line: usize, start: impl Into<String>) -> (String, usize) {
        let (name, index) = (self.unused(format!("{stem}{}", self.state.len())), self.state.len());
        self.state.push(Formula::new(&name, line, start));
        self.hidden += 1;
        (name, index)
    }

    pub(super) fn define(&mut self, stem: &str, line: usize, text: impl Into<String>) -> String {
        let name = self.unused(format!("{stem}_{}", self.definitions.len()));
        self.definitions.push(Formula::new(&name, line, text));
        name
    }

    /// Each control, and the reward so far, becomes a state.
    pub(super) fn add_controls_and_reward(&mut self) {
        let first =
            |control: &super::Control| Formula::new(&control.name, control.line, format!("{:?}", control.values[0]));
        self.state.extend(self.controls.iter().map(first));
        let line = self.events.iter().find_map(|event| Some(event.reward.as_ref()?.line));
        if let Some(line) = self.reward.as_ref().map(|reward| reward.line).or(line) {
            self.state.push(Formula::new(REWARD, line, "0"));
            self.flow.extend(self.reward.as_ref().and_then(|reward| reward.rate.clone()));
        }
    }

    /// Gives the events the states and the updates that their thresholds, marks, draws and rewards need.
    pub(super) fn spell_out_events(&mut self) -> Result<(), String> {
        let mut events = std::mem::take(&mut self.events);
        for event in &mut events {
            for formula in event.set.iter().chain(&event.reward) {
                let names = names_in(&formula.text).map_err(|error| formula.fault(error))?;
                for _ in names.iter().filter(|name| ["uniform", "normal"].contains(name)) {
                    event.spare.push(self.hide("draw", formula.line, "0").1);
                }
            }
            event.set.extend(
                event.reward.take().map(|gain| Formula { text: format!("{REWARD} + ({})", gain.text), ..gain }),
            );
            self.count_down(event);
            self.choose_mark(event);
        }
        self.events = events;
        Ok(())
    }

    fn count_down(&mut self, event: &mut EventEntry) {
        let Trigger::Threshold { threshold } = &event.trigger else { return };
        let line = event.when.line;
        let rate = self.define("rate", line, event.when.text.clone());
        let level = threshold.as_ref().map(|level| self.define("threshold", level.line, level.text.clone()));
        // A threshold that is not positive is refused, as any start that is not a number is.
        let start = level.as_ref().map_or("0".to_owned(), |level| format!("if({level} > 0, {level}, log(-1))"));
        let (left, index) = self.hide("threshold", line, start);
        self.flow.push(Formula::new(&left, line, format!("-{rate}")));
        event.set.push(Formula::new(&left, line, level.as_deref().unwrap_or("0")));
        if level.is_none() {
            event.chance.draws.push((index, Draw::Exponential));
            self.surprise(line);
        }
        (event.when.text, event.direction, event.chance.countdown) = (left, Direction::Falling, Some(index));
    }

    /// The state that adds up the logarithms of the chances of what has happened.
    fn surprise(&mut self, line: usize) -> String {
        let index = self.surprise.unwrap_or_else(|| self.hide("surprise", line, "0").1);
        self.surprise = Some(index);
        self.state[index].name.clone()
    }

    /// A uniform draw picks the mark. In its place, −1 − m forces mark m, which is how data is followed.
    fn choose_mark(&mut self, event: &mut EventEntry) {
        if event.weights.is_empty() {
            return;
        }
        let line = event.when.line;
        let weights: Vec<String> =
            event.weights.iter().map(|w| self.define("weight", w.line, w.text.clone())).collect();
        let total = self.define("total", line, weights.join(" + "));
        let ((draw, draw_index), (stored, stored_index)) = (self.hide("pick", line, "0"), self.hide("mark", line, "0"));
        let passed =
            (1..weights.len()).map(|k| format!(" + if({draw} * {total} < {}, 0, 1)", weights[..k].join(" + ")));
        let mark = self.define("mark", line, format!("if({draw} < 0, -1 - {draw}, 0{})", passed.collect::<String>()));
        let own = weights.iter().enumerate().map(|(k, weight)| format!("if(abs({mark} - {k}) < 0.5, {weight}, 0)"));
        let (own, surprise) = (own.collect::<Vec<_>>().join(" + "), self.surprise(line));
        event.set.push(Formula::new(&surprise, line, format!("{surprise} + log(({own}) / {total})")));
        event.set.push(Formula::new(&stored, line, &mark));
        event.chance.draws.push((draw_index, Draw::Uniform));
        (event.chance.mark, event.marks.pick, event.mark) = (Some(stored_index), Some(draw_index), Some(mark));
    }
}

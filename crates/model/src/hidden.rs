//! Thresholds, marks, controls and rewards, written out as ordinary states and events.

use saltus_graph::formula::Expression;
use saltus_solve::{Direction, Draw};

use crate::description::{Description, EventEntry, Formula, Trigger};

pub const REWARD: &str = "reward";

/// Text that is put together here, of names that have been made here.
fn spelt(text: String) -> Expression {
    text.parse().expect("it is a shallow formula")
}

impl Description {
    /// Chooses a prefix that none of the model's names has.
    pub(crate) fn reserve_prefix(&mut self) {
        let formulas = self.state.iter().map(|state| &state.start).chain(&self.definitions).chain(&self.derived);
        let others = self.parameters.iter().map(|own| &own.name).chain(self.inputs.iter().map(|own| &own.name));
        let others =
            others.chain(self.networks.iter().map(|own| &own.name)).chain(self.controls.iter().map(|own| &own.name));
        let underscores = |name: &String| name.len() - name.trim_start_matches('_').len();
        self.prefix = "_".repeat(1 + formulas.map(|own| &own.name).chain(others).map(underscores).max().unwrap_or(0));
    }

    pub(crate) fn unused(&self, stem: impl std::fmt::Display) -> String {
        format!("{}{stem}", self.prefix)
    }

    /// Adds a state that no table shows, and gives its name and index.
    pub(crate) fn hide(&mut self, stem: &str, line: usize, start: impl Into<Expression>) -> (String, usize) {
        let (name, index) = (self.unused(format!("{stem}{}", self.state.len())), self.state.len());
        self.state.push(Formula::new(&name, line, start).into());
        self.hidden += 1;
        (name, index)
    }

    fn define(&mut self, stem: &str, line: usize, value: Expression) -> String {
        let name = self.unused(format!("{stem}_{}", self.definitions.len()));
        self.definitions.push(Formula::new(&name, line, value));
        name
    }

    /// Each control, and the reward so far, becomes a state.
    pub(crate) fn add_controls_and_reward(&mut self) {
        self.state.extend(self.controls.iter().map(|own| Formula::new(&own.name, own.line, own.values[0]).into()));
        let line = self.events.iter().find_map(|event| Some(event.reward.as_ref()?.line));
        if let Some(line) = self.reward.as_ref().map(|reward| reward.line).or(line) {
            self.reward_state = Some(self.state.len());
            self.state.push(Formula::new(REWARD, line, 0.0).into());
            self.flow.extend(self.reward.as_ref().and_then(|reward| reward.rate.clone()));
        }
    }

    /// Gives the events the states and the updates that their thresholds, marks, draws and rewards need.
    pub(crate) fn spell_out_events(&mut self) {
        let mut events = std::mem::take(&mut self.events);
        for event in &mut events {
            for formula in event.set.iter().chain(&event.reward) {
                for _ in formula.value.names().iter().filter(|name| ["uniform", "normal"].contains(name)) {
                    event.spare.push(self.hide("draw", formula.line, 0.0).1);
                }
            }
            let earned = |gain: Formula| Formula { value: Expression::name(REWARD) + gain.value, ..gain };
            event.set.extend(event.reward.take().map(earned));
            self.count_down(event);
            self.choose_mark(event);
        }
        self.events = events;
    }

    fn count_down(&mut self, event: &mut EventEntry) {
        let Trigger::Threshold { threshold } = &event.trigger else { return };
        let line = event.when.line;
        let rate = self.define("rate", line, event.when.value.clone());
        let level = threshold.as_ref().map(|level| self.define("threshold", level.line, level.value.clone()));
        // A threshold that is not positive is refused, as any start that is not a number is.
        let start = level.as_ref().map_or(0.0.into(), |level| spelt(format!("if({level} > 0, {level}, log(-1))")));
        let (left, index) = self.hide("threshold", line, start);
        self.flow.push(Formula::new(&left, line, -Expression::name(rate)));
        event.set.push(Formula::new(&left, line, level.as_ref().map_or(0.0.into(), Expression::name)));
        if level.is_none() {
            event.chance.draws.push((index, Draw::Exponential));
            self.surprise(line);
        }
        event.when.value = Expression::name(left);
        (event.direction, event.chance.countdown) = (Direction::Falling, Some(index));
    }

    fn surprise(&mut self, line: usize) -> String {
        let index = self.surprise.unwrap_or_else(|| self.hide("surprise", line, 0.0).1);
        self.surprise = Some(index);
        self.state[index].start.name.clone()
    }

    /// A uniform draw picks the mark. In its place, −1 − m forces mark m, which is how data is followed.
    fn choose_mark(&mut self, event: &mut EventEntry) {
        if event.weights.is_empty() {
            return;
        }
        let line = event.when.line;
        let weights: Vec<String> =
            event.weights.iter().map(|w| self.define("weight", w.line, w.value.clone())).collect();
        let total = self.define("total", line, spelt(weights.join(" + ")));
        let ((draw, draw_index), (stored, stored_index)) = (self.hide("pick", line, 0.0), self.hide("mark", line, 0.0));
        let passed =
            (1..weights.len()).map(|k| format!(" + if({draw} * {total} < {}, 0, 1)", weights[..k].join(" + ")));
        let mark = format!("if({draw} < 0, -1 - {draw}, 0{})", passed.collect::<String>());
        let mark = self.define("mark", line, spelt(mark));
        let own = weights.iter().enumerate().map(|(k, weight)| format!("if(abs({mark} - {k}) < 0.5, {weight}, 0)"));
        let (own, surprise) = (own.collect::<Vec<_>>().join(" + "), self.surprise(line));
        event.set.push(Formula::new(&surprise, line, spelt(format!("{surprise} + log(({own}) / {total})"))));
        event.set.push(Formula::new(&stored, line, Expression::name(&mark)));
        event.chance.draws.push((draw_index, Draw::Uniform));
        (event.chance.mark, event.marks.pick, event.mark) = (Some(stored_index), Some(draw_index), Some(mark));
    }
}

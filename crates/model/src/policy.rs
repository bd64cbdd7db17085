//! A policy, written out as states and threshold events of the model file that it controls.
//!
//! A control with n values is n − 1 two-way switches in a tree. At regular looks a network says how much it wants each
//! switch on, and a switch flips at an intensity that grows with the wish for its other side. Flips of different
//! switches commute, so the gradient through their times misses nothing.

use crate::Network;
use serde::{Deserialize, Serialize};

use crate::Control;
use crate::description::{Description, EventEntry, Formula, NamedNetwork, Trigger};
use crate::hidden::REWARD;

/// The intensity of a switch that is wholly on the wrong side, in flips for each look.
pub const FLIPS_PER_LOOK: f64 = 4.0;
/// The network sees the time as this many harmonics of twice the horizon.
const HARMONICS: usize = 16;
/// Beside it, this many bumps along the time add to its outputs, each with weights of its own.
pub const BUMPS: usize = 80;
pub const POLICY_LAYERS: [usize; 2] = [32, 32];

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Policy {
    pub until: f64,
    pub looks: usize,
    pub is_deterministic: bool,
    /// What the network sees of the state, as formulas.
    pub sees: Vec<String>,
}

/// Where a policy is among the states and the events.
#[derive(Clone, Debug)]
pub struct Steering {
    pub policy: Policy,
    /// For each control, the state that holds the wish for each of its switches.
    pub wishes: Vec<Vec<usize>>,
    /// The event of looking. The flips come after it.
    pub look: usize,
}

/// For each of `count` values, the switches on the way to it and whether each is on.
pub fn paths(count: usize) -> Vec<Vec<(usize, bool)>> {
    let path = |value: usize| {
        let (mut range, mut path) = (0..count, Vec::new());
        while range.len() > 1 {
            let middle = range.start + range.len() / 2;
            path.push((middle - 1, value >= middle));
            range = if value >= middle { middle..range.end } else { range.start..middle };
        }
        path
    };
    (0..count).map(path).collect()
}

/// The one of `values` that the switches lead to.
fn chosen(values: impl ExactSizeIterator<Item = f64>, switches: &[String]) -> String {
    let side =
        |&(switch, is_on): &(usize, bool)| format!(" * ({}{})", if is_on { "" } else { "1 - " }, switches[switch]);
    let terms = paths(values.len()).into_iter().zip(values);
    terms
        .map(|(path, value)| format!("{value:?}{}", path.iter().map(side).collect::<String>()))
        .collect::<Vec<_>>()
        .join(" + ")
}

impl Description {
    pub(crate) fn steer(&mut self, policy: &Policy) -> Result<Steering, String> {
        let (line, network) = (self.controls[0].line, self.unused("policy"));
        let count: usize = self.controls.iter().map(|control| control.values.len() - 1).sum();
        let wave = |k: usize, function| {
            format!("{function}({:?} * t) / {:?}", k as f64 * std::f64::consts::PI / policy.until, (k as f64).sqrt())
        };
        let clock = (1..=HARMONICS).flat_map(|k| [wave(k, "sin"), wave(k, "cos")]);
        let seen: Vec<String> = policy.sees.iter().cloned().chain(clock).collect();
        let layers = Network::new(seen.len() + count, &POLICY_LAYERS, count);
        let (timetable, pitch) = (self.unused("timetable"), (BUMPS - 1) as f64 / policy.until);
        let bumps =
            (0..BUMPS).map(|k| format!("exp(-min(({pitch:?} * t - {k})^2, 200))")).collect::<Vec<_>>().join(", ");
        self.networks.push(NamedNetwork::new(&timetable, line, Network::new(BUMPS, &[], count)));
        self.networks.push(NamedNetwork::new(&network, line, layers));
        // Its own last wishes are its memory, without which it could not hold out against a cost of switching.
        let wish = |name: &str, memory: &[String], k: usize| {
            let (seen, memory) = (seen.join(", "), memory.join(", "));
            Formula::parse(
                name,
                line,
                &format!("0.5 + 0.5 * tanh({timetable}({bumps})[{k}] + {network}({seen}, {memory})[{k}])"),
            )
        };
        let blank = vec!["0".to_owned(); count];
        let first_wish = |k: usize| Ok(self.hide("wish", line, wish("", &blank, k)?.value));
        let wishes: Vec<(String, usize)> = (0..count).map(first_wish).collect::<Result<_, String>>()?;
        let memory: Vec<String> = wishes.iter().map(|(name, _)| format!("2 * {name} - 1")).collect();

        let (pace, look) = (policy.looks as f64 / policy.until, self.events.len());
        let one = || Some(Formula::new("threshold", line, 1.0));
        self.events.push(EventEntry {
            set: wishes.iter().enumerate().map(|(k, (name, _))| wish(name, &memory, k)).collect::<Result<_, _>>()?,
            is_listed: false,
            ..EventEntry::new(Formula::new("look", line, pace), Trigger::Threshold { threshold: one() })
        });
        let (mut rest, mut steering) = (&wishes[..], Steering { policy: policy.clone(), wishes: Vec::new(), look });
        for control in self.controls.clone() {
            let own = rest.split_off(..control.values.len() - 1).expect("each switch has a wish");
            self.add_flips(&control, own, FLIPS_PER_LOOK * pace, one().filter(|_| policy.is_deterministic))?;
            steering.wishes.push(own.iter().map(|wish| wish.1).collect());
        }
        Ok(steering)
    }

    fn add_flips(
        &mut self,
        control: &Control,
        wishes: &[(String, usize)],
        intensity: f64,
        threshold: Option<Formula>,
    ) -> Result<(), String> {
        let Control { name, line, values } = control;
        let formula = |name: &str, text: &str| Formula::parse(name, *line, text);
        let start = |(wish, _): &(String, usize)| {
            Ok(self.hide("switch", *line, formula("", &format!("if({wish} > 0.5, 1, 0)"))?.value).0)
        };
        let switches: Vec<String> = wishes.iter().map(start).collect::<Result<_, String>>()?;
        let state = self.state.iter_mut().find(|state| state.start.name == *name).expect("a control is a state");
        state.start = formula(name, &chosen(values.iter().copied(), &switches))?;
        let (mark, mark_index) = self.hide("mark", *line, 0.0);
        let cost = self.reward.as_ref().map_or(0.0, |reward| reward.switch_cost);
        for (index, (switch, (wish, _))) in switches.iter().zip(wishes).enumerate() {
            let mut after = switches.clone();
            after[index] = format!("(1 - {switch})");
            let (value, number) =
                (chosen(values.iter().copied(), &after), chosen((0..values.len()).map(|k| k as f64), &after));
            // A switch that is off the present path changes nothing, and its flip has no mark to be listed under.
            let shows = format!("abs(sign({value} - {name}))");
            let rate = format!("{intensity:?} * ({switch} * (1 - {wish}) + (1 - {switch}) * {wish})");
            let mut event = EventEntry::new(formula(name, &rate)?, Trigger::Threshold { threshold: threshold.clone() });
            event.set = vec![
                formula(switch, &after[index])?,
                formula(&mark, &format!("if({shows} > 0.5, {number}, {})", values.len()))?,
                formula(REWARD, &format!("{REWARD} - {cost:?} * {shows}"))?,
                formula(name, &value)?,
            ];
            (event.chance.mark, event.marks.names) = (Some(mark_index), values.iter().map(f64::to_string).collect());
            self.events.push(event);
        }
        Ok(())
    }
}

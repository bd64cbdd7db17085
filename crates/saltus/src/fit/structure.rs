//! What the columns are: angles, positions and velocities, fields on a grid, and inputs.

use saltus_data::{Runs, find_column};
use saltus_learn::{Angle, Base, Break, Design, Evidence, Noise, Pair, Scaling, Smoother, Span, Split, Survey};
use saltus_learn::{find_velocities, ranges, rows_per_deviation};

use crate::completion::Completion;
use crate::inputs::Between;
use crate::{Error, FitOptions, Order, Result, require};

/// With more states than this, no column is tested for being an angle that turns.
const MOST_TESTED_STATES: usize = 8;
const FEW_TURNS: usize = 6;
/// With fewer rows than this for a deviation, a sharp bend looks like a turn.
const FINE_STRIDE: f64 = 15.0;
/// Breaks that are rarer than this are no sign of slight ones that went unseen.
const PIECES_PER_STRAY_BREAK: usize = 12;

pub fn find(data: &Runs, option: &str, names: &[String]) -> Result<Vec<usize>> {
    let one = |name: &String| find_column(data.columns(), name).map_err(|fault| Error(format!("{option}: {fault}")));
    names.iter().map(one).collect()
}

/// Puts the inputs after the states, and says how each goes between rows.
pub fn order_inputs(data: &mut Runs, options: &FitOptions) -> Result<Vec<Between>> {
    let inputs = find(data, "--inputs", &options.inputs)?;
    let mut order: Vec<usize> = (0..data.width()).filter(|column| !inputs.contains(column)).collect();
    require(!order.is_empty(), "--inputs leaves no column to be a state; list fewer")?;
    require(order.len() + inputs.len() == data.width(), "--inputs names a column twice")?;
    order.extend(&inputs);
    if !order.is_sorted() {
        *data = data.select(&order);
    }
    Ok((data.width() - inputs.len()..data.width()).map(|column| crate::inputs::between(data, column)).collect())
}

fn is_in(pairs: &[Pair], column: usize) -> bool {
    pairs.iter().any(|pair| pair.position == column || pair.velocity == column)
}

/// What is known of the columns before they are surveyed.
pub struct Given<'a> {
    pub options: &'a FitOptions,
    pub inputs: Vec<Between>,
    /// They have been unwrapped.
    pub angles: Vec<Angle>,
}

/// Completes `data` to whole states. Its runs are the pieces between the `breaks`.
pub fn survey<'a>(
    data: &'a mut Runs,
    split: &'a Split,
    given: &Given<'_>,
    breaks: &[Break],
) -> Result<(Completion, Evidence<'a>)> {
    let (options, inputs, mut angles) = (given.options, given.inputs.clone(), given.angles.clone());
    let (states, spans) = (data.width() - inputs.len(), &split.training);
    let changes = |column: &usize| {
        let first = |span: &Span| data.row(span.rows.start)[*column];
        spans.iter().any(|span| span.rows.clone().any(|row| data.row(row)[*column] != first(span)))
    };
    let changing: Vec<usize> = (0..states).filter(changes).collect();
    require(!changing.is_empty(), "no column changes within a run; check --columns and --run")?;
    // A step in an input puts a kink in the states, which is not noise.
    let held: Vec<usize> = (0..inputs.len()).filter(|&input| inputs[input] == Between::Hold).collect();
    let mut noise =
        Noise::measure(data, &Span::steady(spans, data, &held.iter().map(|input| states + input).collect::<Vec<_>>()));
    // A column of noise alone has nothing to predict, unless all are so.
    let deviation = Scaling::moments(data).1;
    let (mut noisy, mut clear): (Vec<usize>, Vec<usize>) =
        changing.iter().partition(|&&k| noise.raw[k] > 0.8 * deviation[k]);
    if clear.is_empty() {
        clear.append(&mut noisy);
    }
    let survey = Survey::new(data, spans, &noise, clear.iter().copied().chain(states..data.width()).collect());
    if states <= MOST_TESTED_STATES && !options.paper {
        let turning =
            ranges(data).into_iter().take(states).enumerate().flat_map(|(state, range)| Angle::turning(state, range));
        for angle in turning {
            if angles.iter().all(|known| known.state != angle.state) && survey.is_angle(angle, &angles) {
                angles.push(angle);
            }
        }
    }

    let is_convolutional = options.base == Some(Base::Cnn);
    let may_be_grid =
        changing.len() == data.width() && angles.is_empty() && (options.base.is_none() || is_convolutional);
    let grid = may_be_grid.then(|| survey.grid(states, is_convolutional)).flatten();
    let (mut couplings, mut pairs, mut unpaired) = measured_pairs(data, split, &survey, states, options)?;
    let is_cut = PIECES_PER_STRAY_BREAK * breaks.len() >= data.len();
    let is_open = options.order == Order::Auto && options.positions.is_empty() && !options.paper && grid.is_none();
    if is_open && options.base != Some(Base::Hnn) {
        let alone: Vec<usize> = clear.iter().copied().filter(|&column| !is_in(&couplings, column)).collect();
        // A few sudden turns are too few for a flow that switches, and are what impacts look like in positions.
        let turns = breaks.iter().filter(|at| at.is_turn).count();
        let lacks = |columns: &[usize]| survey.lacks_velocities(columns, &angles);
        let is_few = is_cut && turns <= FEW_TURNS && couplings.is_empty() && survey.stride >= FINE_STRIDE;
        let is_many = turns > breaks.iter().filter(|at| at.is_jump).count();
        let is_struck = turns > 0 && (is_few || is_many && alone.iter().any(|&k| lacks(&[k])));
        if !alone.is_empty() && (is_struck || lacks(&alone)) {
            unpaired = alone;
        }
    }
    let mut still: Vec<usize> = (0..states).filter(|&k| data.is_constant(k) && !is_in(&couplings, k)).collect();
    still.extend(noisy.iter().filter(|&&k| !is_in(&couplings, k)));
    unpaired.retain(|column| !still.contains(column) || !options.positions.is_empty());
    let (mut completion, may_be_still) = (Completion { smoother: None, inputs }, options.base != Some(Base::Hnn));
    noise.deviation.truncate(states);
    if !unpaired.is_empty() {
        let (smoother, quiet) = Smoother::choose(data, &unpaired, states, options.positions.is_empty() && may_be_still);
        still.retain(|column| !quiet.contains(column));
        still.extend(quiet);
        [&mut couplings, &mut pairs].into_iter().for_each(|pairs| pairs.extend(&smoother.pairs));
        smoother.pass_on(&mut noise, split.step);
        completion.smoother = (!smoother.pairs.is_empty()).then_some(smoother);
    }
    let measured = completion.smoother.is_some().then(|| data.clone());
    completion.apply(data);
    let unsmoothed = measured.map(|measured| {
        let rows = measured.values().chunks(measured.width()).zip(data.values().chunks(data.width()));
        let values = rows.flat_map(|(measured, whole)| measured[..states].iter().chain(&whole[states..]));
        data.with_values(data.columns().to_vec(), values.copied().collect()).into()
    });
    let own = noise.deviation.len();
    noise.deviation.resize(data.width(), 0.0);
    let grid = grid.filter(|_| own == states);
    require(
        grid.is_some() || !is_convolutional,
        "--base cnn needs the columns to be the points of a ring, three or more, all moving; leave out --base, or any --inputs and --order 2",
    )?;
    require(
        options.base != Some(Base::Hnn) || 2 * couplings.len() + still.len() == own,
        "a Hamiltonian network needs each column to be a position or a momentum; list --positions and --velocities, or pass --order 2 to estimate velocities",
    )?;

    let (mean, mut scale) = Scaling::moments(data);
    // An angle that goes round and round is no larger for that.
    angles.iter().for_each(|angle| scale[angle.state] = scale[angle.state].min(0.3 * angle.period));
    let symbols = data.columns().iter().map(|column| column.symbol.clone()).collect();
    let scaling = Scaling { mean, scale, rate: Vec::new() };
    let design = Design { still, inputs: completion.inputs.len(), angles, grid, ..Design::new(symbols, scaling) };
    require(!design.moving().is_empty(), "no column moves by more than its noise; check --columns and --run")?;
    let mut evidence = Evidence {
        runs: data,
        unsmoothed,
        split,
        stride: rows_per_deviation(data, spans, &design.moving(), &design.scaling.scale, &noise),
        design,
        noise,
        couplings,
        pairs,
        estimated: (states..own).collect(),
        held: held.iter().map(|input| own + 2 * input).collect(),
        ranges: ranges(data),
        is_cut,
    };
    let (lag, Design { scaling, still, .. }) = (evidence.lag(), &mut evidence.design);
    scaling.measure_rates(data, spans, still, lag);
    if let Some(grid) = grid {
        [&mut scaling.mean, &mut scaling.scale, &mut scaling.rate].into_iter().for_each(|values| grid.pool(values));
    }
    if options.paper {
        *scaling = Scaling::identity(data.width());
    }
    evidence.design.check()?;
    Ok((completion, evidence))
}

/// The angles that are named, or that wrap.
pub fn unwrap_angles(data: &mut Runs, states: usize, options: &FitOptions) -> Result<Vec<Angle>> {
    let given = find(data, "--angles", &options.angles)?;
    require(given.iter().all(|&column| column < states), "--angles names an input; list states only")?;
    let angle = |(state, range)| {
        if given.contains(&state) { Some(Angle::named(data, state, range)) } else { Angle::wrapped(data, state, range) }
    };
    let angles: Vec<Angle> = ranges(data).into_iter().take(states).enumerate().filter_map(angle).collect();
    angles.iter().for_each(|angle| angle.unwrap(data));
    Ok(angles)
}

/// Among the data's columns: the positions with a velocity or a momentum, those of them with a velocity, and the
/// positions that are said to have neither.
fn measured_pairs(
    data: &Runs,
    split: &Split,
    survey: &Survey,
    states: usize,
    options: &FitOptions,
) -> Result<(Vec<Pair>, Vec<Pair>, Vec<usize>)> {
    let (listed, velocities) =
        (find(data, "--positions", &options.positions)?, find(data, "--velocities", &options.velocities)?);
    let mut named = [&listed[..], &velocities].concat();
    named.sort_unstable();
    require(
        named.windows(2).all(|two| two[0] != two[1]),
        "a column is named twice among the positions and velocities",
    )?;
    require(named.iter().all(|&column| column < states), "an input cannot be a position or a velocity")?;
    let zipped = |positions: &[usize], velocities: &[usize]| -> Vec<Pair> {
        positions.iter().zip(velocities).map(|(&position, &velocity)| Pair { position, velocity }).collect()
    };
    if !velocities.is_empty() {
        return Ok((zipped(&listed, &velocities), zipped(&listed, &velocities), Vec::new()));
    }
    let (all, is_hamiltonian) = ((0..states).collect::<Vec<_>>(), options.base == Some(Base::Hnn));
    let [mut pairs, momenta] = find_velocities(data, &split.training, states);
    let mut couplings = pairs.clone();
    couplings.extend(momenta.into_iter().filter(|pair| !is_in(&pairs, pair.position) && !is_in(&pairs, pair.velocity)));
    couplings.sort_by_key(|pair| pair.position);
    if !listed.is_empty() || options.order == Order::Second {
        pairs = if is_hamiltonian { couplings } else { pairs };
        pairs.retain(|pair| listed.is_empty() || listed.contains(&pair.position) && !listed.contains(&pair.velocity));
        let mut unpaired = if listed.is_empty() { all } else { listed };
        unpaired.retain(|&column| !is_in(&pairs, column));
        return Ok((pairs.clone(), pairs, unpaired));
    }
    pairs.retain(|&pair| options.order == Order::Auto && !options.paper && survey.is_velocity(pair));
    if is_hamiltonian && 2 * couplings.len() != states {
        let (first_half, second_half) = all.split_at(states / 2);
        couplings = zipped(first_half, second_half);
    }
    Ok((couplings, pairs, Vec::new()))
}

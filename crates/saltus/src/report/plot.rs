//! Plots, as SVG.

use plotters::prelude::*;

/// The picture is drawn this many times too large, as the library rounds to whole pixels.
const ZOOM: u32 = 3;
const MOST_POINTS: usize = 1200;
const COLOURS: [RGBColor; 6] = [
    RGBColor(0, 114, 178),
    RGBColor(213, 94, 0),
    RGBColor(0, 158, 115),
    RGBColor(204, 121, 167),
    RGBColor(230, 159, 0),
    RGBColor(86, 180, 233),
];
const GREY: RGBColor = RGBColor(178, 178, 178);

#[derive(Clone, Copy, PartialEq)]
pub enum Mark {
    /// What was measured: broad, grey and underneath.
    Data,
    /// With the number of a colour.
    Line(usize),
    Dots(usize),
    /// So small and many that they are a curve.
    Specks(usize),
    /// The outline of a pale area.
    Band,
}

struct Series {
    name: String,
    mark: Mark,
    points: Vec<(f64, f64)>,
}

pub struct Plot {
    labels: [String; 2],
    is_logarithmic: bool,
    size: (u32, u32),
    series: Vec<Series>,
}

/// At most about [`MOST_POINTS`], among which each stretch keeps its lowest and its highest.
fn thinned(points: Vec<(f64, f64)>) -> Vec<(f64, f64)> {
    if points.len() <= MOST_POINTS {
        return points;
    }
    let ends = |stretch: &[(f64, f64)]| {
        let by_height = |a: &usize, b: &usize| stretch[*a].1.total_cmp(&stretch[*b].1);
        let [low, high] =
            [(0..stretch.len()).min_by(by_height), (0..stretch.len()).max_by(by_height)].map(Option::unwrap_or_default);
        [stretch[low.min(high)], stretch[low.max(high)]]
    };
    points.chunks(points.len().div_ceil(MOST_POINTS / 2)).flat_map(ends).collect()
}

fn range(values: impl Iterator<Item = f64>) -> std::ops::Range<f64> {
    let (low, high) = values.fold((f64::INFINITY, f64::NEG_INFINITY), |(low, high), x| (low.min(x), high.max(x)));
    if low > high {
        return 0.0..1.0;
    }
    let margin = (0.04 * (high - low)).max(1e-9 * high.abs()).max(if high == low { 0.5 } else { 1e-290 });
    low - margin..high + margin
}

/// With enough digits to tell it from its neighbours on an axis.
fn tick(value: f64, axis: &std::ops::Range<f64>) -> String {
    let (span, size) = (axis.end - axis.start, axis.start.abs().max(axis.end.abs()));
    let digits = ((size / span).log10() + 2.5) as usize;
    let rounded: f64 = format!("{value:.digits$e}").parse().unwrap_or(value);
    match () {
        () if value.abs() < 1e-6 * span => "0".to_owned(),
        () if (1e-3..1e6).contains(&size) => rounded.to_string(),
        () => format!("{rounded:e}"),
    }
}

impl Plot {
    pub fn new(x: &str, y: &str) -> Self {
        Plot {
            labels: [x, y].map(|label| label.chars().filter(|c| !c.is_control()).take(60).collect()),
            is_logarithmic: false,
            size: (460, 280),
            series: Vec::new(),
        }
    }

    /// To be called before anything is added.
    pub fn logarithmic(self, is_logarithmic: bool) -> Self {
        Plot { is_logarithmic, ..self }
    }

    pub fn wide(self) -> Self {
        Plot { size: (940, 280), ..self }
    }

    /// A series with no name has no entry in the legend.
    pub fn with(mut self, name: &str, mark: Mark, points: impl IntoIterator<Item = (f64, f64)>) -> Self {
        let placed = points.into_iter().map(|(x, y)| (x, if self.is_logarithmic { y.log10() } else { y }));
        let points = thinned(placed.filter(|(x, y)| x.abs() < 1e290 && y.abs() < 1e290).collect());
        self.series.push(Series { name: name.chars().filter(|c| !c.is_control()).take(40).collect(), mark, points });
        self
    }

    /// From rows of an abscissa, a low end and a high end.
    pub fn band(mut self, name: &str, rows: impl IntoIterator<Item = [f64; 3]>) -> Self {
        let rows: Vec<[f64; 3]> = rows.into_iter().filter(|row| row.iter().all(|x| x.abs() < 1e290)).collect();
        let [low, high] = [1, 2].map(|end| thinned(rows.iter().map(|row| (row[0], row[end])).collect()));
        self.series.push(Series {
            name: name.to_owned(),
            mark: Mark::Band,
            points: low.into_iter().chain(high.into_iter().rev()).collect(),
        });
        self
    }

    pub fn svg(&self) -> String {
        let mut text = String::new();
        self.draw(&mut text).expect("a string can be written to");
        text
    }

    fn draw(&self, text: &mut String) -> Result<(), Box<dyn std::error::Error>> {
        let area = SVGBackend::with_string(text, (ZOOM * self.size.0, ZOOM * self.size.1)).into_drawing_area();
        area.fill(&WHITE)?;
        let all = || self.series.iter().flat_map(|series| &series.points);
        let (x, y, font) =
            (range(all().map(|point| point.0)), range(all().map(|point| point.1)), ("sans-serif", 15 * ZOOM));
        let mut chart = ChartBuilder::on(&area)
            .margin(10 * ZOOM)
            .margin_top(24 * ZOOM)
            .margin_right(24 * ZOOM)
            .x_label_area_size(36 * ZOOM)
            .y_label_area_size(66 * ZOOM)
            .build_cartesian_2d(x.clone(), y.clone())?;
        let height = |&value: &f64| if self.is_logarithmic { crate::short(10f64.powf(value)) } else { tick(value, &y) };
        chart
            .configure_mesh()
            .max_light_lines(0)
            .bold_line_style(RGBColor(235, 235, 235).stroke_width(ZOOM))
            .axis_style(GREY.stroke_width(ZOOM))
            .label_style(font)
            .x_labels(6)
            .y_labels(6)
            .x_label_formatter(&|&value| tick(value, &x))
            .y_label_formatter(&height)
            .x_desc(&self.labels[0])
            .y_desc(&self.labels[1])
            .draw()?;
        // The legend is a row above the plot, where it hides nothing.
        let (zoom, mut left) = (ZOOM as i32, 76 * ZOOM as i32);
        for Series { name, mark, points } in &self.series {
            let style = match *mark {
                Mark::Data => GREY.stroke_width(5 * ZOOM),
                Mark::Band => COLOURS[0].mix(0.18).filled(),
                Mark::Line(colour) | Mark::Dots(colour) | Mark::Specks(colour) => {
                    COLOURS[colour % COLOURS.len()].filled().stroke_width(ZOOM + 1)
                }
            };
            match mark {
                Mark::Dots(_) => chart.draw_series(
                    points.iter().step_by(points.len() / 150 + 1).map(|&point| Circle::new(point, 3 * ZOOM, style)),
                )?,
                Mark::Band => chart.draw_series([Polygon::new(points.clone(), style)])?,
                Mark::Specks(_) => {
                    chart.draw_series(points.iter().map(|&point| Circle::new(point, ZOOM + 1, style)))?
                }
                _ => chart.draw_series(LineSeries::new(points.iter().copied(), style))?,
            };
            if !name.is_empty() {
                area.draw(&PathElement::new(
                    [(left, 12 * zoom), (left + 14 * zoom, 12 * zoom)],
                    style.stroke_width(3 * ZOOM),
                ))?;
                area.draw(&Text::new(name.as_str(), (left + 18 * zoom, 6 * zoom), font))?;
                left += (30 + 7 * name.chars().count() as i32) * zoom;
            }
        }
        Ok(area.present()?)
    }
}

//! Every policy that a search tried: success against each thing that it is traded for.

use super::figure::*;
use crate::analysis::tune::{TRADED, Tried, Tuning};
use crate::metrics::columns::Unit;

const FAINT: Colour = plotters::style::RGBColor(190, 194, 202);

pub(crate) fn figures(tuning: &Tuning) -> Vec<Figure> {
    let mut figure = Figure::new(
        "front",
        "The Pareto front",
        format!("{} · each dot is a policy", tuning.scenario.name()),
    );
    // Later kinds are drawn on top.
    let kinds = [("tried", FAINT), ("on the front", SKY), ("today", RED), ("pick", INK)];
    let kind = |tried: &Tried| {
        kinds
            .iter()
            .position(|(label, _)| *label == tuning.role(tried))
            .unwrap_or(usize::from(tried.on_front))
    };
    kinds.iter().for_each(|(label, colour)| figure.explain(label, Swatch::Dot(*colour)));
    for (index, column) in TRADED.into_iter().enumerate().skip(2) {
        let mut dots: Vec<_> =
            tuning.tried.iter().filter_map(|t| Some((kind(t), (t.figures[index]?, t.figures[0]?)))).collect();
        dots.sort_by_key(|(kind, _)| *kind);
        let most = dots.iter().map(|(_, dot)| dot.0).fold(0.0, f64::max);
        let mut marks: Vec<Mark> = dots.iter().map(|&(kind, dot)| Mark::Dot(dot, kinds[kind].1)).collect();
        for &(kind, dot) in dots.iter().filter(|(kind, _)| *kind >= 2) {
            marks.push(Mark::Label(
                dot,
                kinds[kind].0.into(),
                if dot.0 > most / 2.0 { Side::Left } else { Side::Right },
                kinds[kind].1,
            ));
        }
        if most > 0.0 {
            let (x, y) = (
                Axis::of_unit(&column.heading(), column.unit(), most),
                Axis::of_unit("success rate", Unit::Share, 1.0),
            );
            figure.panels.push(Panel { title: String::new(), x, y, marks });
        }
    }
    let confirmation = super::of_results(&tuning.confirmation)
        .into_iter()
        .filter(|f| matches!(f.name.as_str(), "load" | "policies" | "sweep"));
    [figure.tiled()].into_iter().filter(|figure| !figure.panels.is_empty()).chain(confirmation).collect()
}

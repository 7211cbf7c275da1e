//! Prints the results as a Markdown table, each beside its target.

pub struct Row {
    pub measure: &'static str,
    pub floor: Option<f64>,
    pub hangar: f64,
    pub target: Option<Target>,
}

#[derive(Clone, Copy)]
pub enum Target {
    RatioAtMost(f64),
    RatioAtLeast(f64),
    Under(f64),
    AtMost(f64),
}

pub fn print(rows: &[Row]) {
    let line = |[measure, floor, hangar, ratio, target]: [&str; 5]| {
        println!("| {measure:<46} | {floor:>12} | {hangar:>8} | {ratio:>6} | {target:<16} |");
    };
    line(["", "Bare runtime", "Hangar", "Ratio", "Target"]);
    println!("|{:-<48}|{:->14}|{:->10}|{:->8}|{:-<18}|", "", ":", ":", ":", "");
    for row in rows {
        let ratio = row.floor.map(|floor| row.hangar / floor);
        line([
            row.measure,
            &row.floor.map(figure).unwrap_or_default(),
            &figure(row.hangar),
            &ratio.map(|ratio| format!("{ratio:.2}×")).unwrap_or_default(),
            &row.target.map(|target| verdict(target, row.hangar, ratio)).unwrap_or_default(),
        ]);
    }
}

fn figure(value: f64) -> String {
    let decimals = if value < 10.0 { 2 } else { usize::from(value < 100.0) };
    format!("{value:.decimals$}")
}

fn verdict(target: Target, value: f64, ratio: Option<f64>) -> String {
    let (wanted, met) = match target {
        Target::RatioAtMost(most) => (format!("≤ {most}×"), ratio.is_some_and(|r| r <= most)),
        Target::RatioAtLeast(least) => (format!("≥ {least}×"), ratio.is_some_and(|r| r >= least)),
        Target::AtMost(most) => (format!("≤ {}", figure(most)), value <= most),
        Target::Under(limit) => (format!("< {limit}"), value < limit),
    };
    format!("{wanted}: {}", if met { "met" } else { "MISSED" })
}
